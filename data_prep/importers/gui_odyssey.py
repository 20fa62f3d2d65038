"""GUI-Odyssey (OpenGVLab): one JSON file an episode in `annotations/`, on a grid of 0 to 1,000."""

from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item, whole_file
from data_prep.importers.context import SPLIT_OPTIONS, Context
from data_prep.importers.episodes import episode, within_limit
from data_prep.records.actions import Action
from data_prep.records.calls import swipe
from data_prep.records.schema import Record, Step

KEYS = {"KEY_HOME": "home", "KEY_BACK": "back", "KEY_APPSELECT": "recent"}
SOURCE = {"dataset": "GUI-Odyssey"}


def convert(item: Item, context: Context) -> list[Record]:
    row = item.load()
    if not context.in_split(row["episode_id"], item.path.parent.parent / "splits" / "random_split.json"):
        return []
    parts = [
        Step(
            image=context.find(step["screenshot"], item.path, "screenshots"),
            action=_action(step),
            description=step.get("low_level_instruction"),
            thought=step.get("intention"),
        )
        for step in sorted(within_limit(row["steps"]), key=lambda step: step["step"])
    ]
    task, app = row["task_info"]["instruction"], ", ".join(row["task_info"].get("app", [])) or None
    return episode(context, row["episode_id"], task, parts, platform="android", app=app, source=SOURCE)


def _action(step: dict[str, Any]) -> Action:
    info = step.get("info")
    match name := step["action"].lower():
        case "click" | "long_press" if isinstance(info, str) and info.upper() in KEYS:
            return Action(type="key", keys=[KEYS[info.upper()]])
        case "click" | "long_press":
            point = places.point(step["info"][0], places.GRID)
            box = places.corners(step["sam2_bbox"], places.GRID) if step.get("sam2_bbox") else None
            return Action(type=name, point=point, box=box)
        case "scroll":
            return swipe(*(places.point(end, places.GRID) for end in step["info"]))
        case "type" | "text":
            return Action(type="type", text=info)
        case "complete" | "incomplete":
            return Action(type="finish", status="success" if name == "complete" else "failure")
    raise InputError(f"unknown action {step['action']!r}")


IMPORTER = Importer(("*.json",), convert, whole_file, SPLIT_OPTIONS, skip=("*_split.json", "all_annot.json"))
