"""WildGUI (Video2GUI): one task a line, and one frame an action, at `VIDEO/screenshot_MM_SS.jpg` in its tars.

The release's key names and axis order are unconfirmed. The defaults are the paper's, and each is an option.
"""

import json
from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, within_limit
from data_prep.importers.pyautogui import finish
from data_prep.importers.wildgui_frames import frames_of, index_frames
from data_prep.records.actions import PARAMETERS, Action
from data_prep.records.calls import split_keys
from data_prep.records.geometry import Size
from data_prep.records.schema import Record, Step

KEYS = {
    "video": "video_id",
    "task": "instruction",
    "actions": "user_actions",
    "time": "timestamp",
    "type": "action_type",
    "parameters": "action_parameters",
    "description": "grounding_instruction",
    "thought": "action_reason",
}
# The paper's two vocabularies, in lower case and without underscores.
TYPES = {name.replace("_", ""): name for name in PARAMETERS} | {"moveto": "move", "dragto": "drag", "hscroll": "scroll"}
TYPES |= {"write": "type", "input": "type", "press": "key", "hotkey": "key", "open": "open_app", "finished": "finish"}
TYPES |= {"multitouchgesture": "multi_touch"}
SPELLINGS = {
    "point": ("point", "start_point", "center_point", "start"),
    "end": ("end_point", "end"),
    "box": ("bbox",),
    "paths": ("pointers",),
    "direction": ("direction",),
    "amount": ("magnitude_pixels", "magnitude_percent", "distance", "magpercent"),
    "text": ("text", "app", "app_name"),
    "keys": ("keys", "key_name", "key"),
    "seconds": ("duration_ms", "duration"),
}


def convert(item: Item, context: Context) -> list[Record]:
    row = item.load()
    video = str(_get(row, "video", context))
    frames = frames_of(video, context)
    parts = [_step(action, video, frames, item, context) for action in within_limit(_get(row, "actions", context))]
    return episode(
        context,
        f"{video}/{row.get('task_id', item.id)}",
        _get(row, "task", context),
        parts,
        platform={"mac": "macos"}.get(str(row.get("platform")).lower(), row.get("platform")),
        app=row.get("software"),
        source={"dataset": "WildGUI", "licence": "CC BY-NC 4.0", "video": video},
    )


def _step(row: dict[str, Any], video: str, frames: dict[str, str], item: Item, context: Context) -> Step | Gap:
    seconds = sum(
        int(part) * 60**place for place, part in enumerate(reversed(str(_get(row, "time", context)).split(":")))
    )
    name = f"screenshot_{seconds // 60:02d}_{seconds % 60:02d}.jpg"
    try:
        image = frames.get(name) or context.find(f"{video}/{name}", item.path, "screenshots")
    except InputError as error:
        return Gap(f"no tar holds its frame, and {error}")
    if not (action := _action(row, image, context)):
        return Gap("the action was not grounded" if row.get("use_grounding") is False else "it lacks a parameter")
    description, thought = (row.get(context.options[key]) for key in ("description", "thought"))
    return Step(image=image, action=action, time=seconds, description=description, thought=thought)


def _action(row: dict[str, Any], image: str, context: Context) -> Action | None:
    name = _get(row, "type", context)
    if not (type := TYPES.get(name.lower().replace("_", ""))):
        raise InputError(f"unknown action type {name!r}")
    given = row.get(context.options["parameters"]) or {}
    given = json.loads(given) if isinstance(given, str) else given
    if type == "finish":
        return finish(str(given.get("status", "success")))
    found = {ours: given[key] for ours, keys in SPELLINGS.items() for key in keys[::-1] if given.get(key) is not None}
    if "point" not in found and type == "move" and "end" in found:
        found["point"] = found["end"]
    elif "x" in given:
        found["point"] = [given["x"], given["y"]][:: -1 if _y_first(context) else 1]
    required, optional = PARAMETERS[type]
    if required - found.keys():
        return None
    unit = _unit(image, context)
    return Action(type=type, **{k: _value(k, v, unit, context) for k, v in found.items() if k in required | optional})


def _value(name: str, value: Any, unit: Size, context: Context) -> Any:
    if name in ("point", "end", "box"):
        numbers = places.numbers(value)
        numbers = [numbers[place ^ 1] for place in range(len(numbers))] if _y_first(context) else numbers
        return (places.corners if name == "box" else places.point)(numbers, unit)
    if name == "paths":
        return [[_value("point", point, unit, context) for point in finger["path"]] for finger in value]
    if name == "keys":
        return split_keys(value)
    return float(value) / 1000 if name == "seconds" else abs(float(value)) if name == "amount" else value


def _y_first(context: Context) -> bool:
    return context.choice("axes", "xy", "yx") == "yx"


def _unit(image: str, context: Context) -> Size:
    scale = context.choice("scale", "1000", "1", "pixels")
    return context.size(image) if scale == "pixels" else Size(int(scale), int(scale))


def _get(row: dict[str, Any], option: str, context: Context) -> Any:
    if (key := context.options[option]) not in row:
        raise InputError(f"no key {key!r} among {', '.join(row)}; name the right one with --set {option}=KEY")
    return row[key]


IMPORTER = Importer(
    ("*.jsonl", "*.json"), convert, options=KEYS | {"axes": "xy", "scale": "1000"}, prepare=index_frames
)
