"""AgentNetBench (xlang-ai/OpenCUA): one JSON file a task, with screenshots in `images/`."""

from typing import Any

from data_prep.errors import InputError
from data_prep.importers.base import ImageFinder, Importer, Item, whole_file
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point, smallest_box_around
from data_prep.records.schema import Step, Trajectory

POINTER = {
    "click": "click",
    "doubleclick": "double_click",
    "tripleclick": "triple_click",
    "rightclick": "right_click",
    "middleclick": "middle_click",
    "moveto": "move",
}
# The sides that a positive and a negative amount reveal, as in pyautogui.
SCROLL = {"scroll": ("up", "down"), "hscroll": ("right", "left")}


def convert(item: Item, images: ImageFinder) -> Trajectory:
    task, steps = item.load(), []
    for step in sorted(task["steps"], key=lambda step: int(step["step_num"])):
        monologue = step.get("inner_monologue") or {}
        steps.append(
            Step(
                image=images.find(step["image"], item.path.parent / "images", item.path.parent),
                action=_action(step["ground_truth_actions"]),
                description=monologue.get("low_level_instruction"),
                thought=monologue.get("thought"),
            )
        )
    return Trajectory(
        id=task["task_id"],
        task=task.get("high_level_task_description") or task["user_task_description"],
        platform="desktop",
        steps=steps,
        source={"dataset": "AgentNetBench", "licence": "MIT"},
    )


def _action(calls: list[dict[str, Any]]) -> Action:
    """A step is one or two pyautogui calls: a drag and a scroll begin with a move, and Enter may follow typing."""
    names = [call["type"].lower().replace("_", "") for call in calls]
    match names:
        case [name] if name in POINTER:
            return Action(type=POINTER[name], **_target(calls[0]))
        case ["moveto", "dragto"]:
            return Action(type="drag", end=_target(calls[1])["point"], **_target(calls[0]))
        case ["moveto", name] | [name] if name in SCROLL:
            amount = calls[-1]["params"]["amount"]
            target = _target(calls[0]) if "position" in calls[0]["params"] else {}
            return Action(type="scroll", direction=SCROLL[name][amount < 0], **target)
        case ["write"]:
            return Action(type="type", text=calls[0]["params"]["text"])
        case ["write", "press" | "hotkey"] if _keys(calls[1]) in (["enter"], ["return"]):
            return Action(type="type", text=calls[0]["params"]["text"] + "\n")
        case ["hotkey"]:
            return Action(type="key", keys=_keys(calls[0]))
        case ["press"] if len(_keys(calls[0])) == 1:  # Several would be pressed in turn, not together.
            return Action(type="key", keys=_keys(calls[0]))
        case ["wait"]:
            return Action(type="wait")
        case ["terminate"]:
            return Action(type="finish", status=calls[0]["params"]["status"])
    raise InputError(f"a step does {' then '.join(names) or 'nothing'}, which is not one action")


def _target(call: dict[str, Any]) -> dict[str, Any]:
    position = call["params"]["position"]
    point = Point(position["x"], position["y"])
    boxes = [Box.clipped(*box["rel_bbox"]) for box in (call.get("metadata") or {}).get("bboxes", [])]
    return {"point": point, "box": smallest_box_around(point, boxes)}


def _keys(call: dict[str, Any]) -> list[str]:
    keys = call["params"]["keys"]
    return [key.lower() for key in ([keys] if isinstance(keys, str) else keys)]


IMPORTER = Importer((".json",), whole_file, convert)
