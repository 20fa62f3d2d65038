"""AgentNetBench (xlang-ai/OpenCUA): one JSON file a task, with pyautogui calls as objects."""

from typing import Any

from data_prep.importers.base import Importer, Item, whole_file
from data_prep.importers.context import Context
from data_prep.importers.episodes import episode, steps, within_limit
from data_prep.importers.pyautogui import Interpreter
from data_prep.records.actions import Action
from data_prep.records.calls import Call
from data_prep.records.geometry import Box, smallest_box_around
from data_prep.records.schema import Record

SOURCE = {"dataset": "AgentNetBench", "licence": "MIT"}


def convert(item: Item, context: Context) -> list[Record]:
    task, interpreter, parts = item.load(), Interpreter(), []
    for step in sorted(within_limit(task["steps"]), key=lambda step: int(step["step_num"])):
        said = step.get("inner_monologue") or {}
        actions = [action for call in step["ground_truth_actions"] for action in _actions(call, interpreter)]
        image = context.find(step["image"], item.path, "images")
        parts += steps(image, actions, description=said.get("low_level_instruction"), thought=said.get("thought"))
    goal = task.get("high_level_task_description") or task["user_task_description"]
    return episode(context, task["task_id"], goal, parts, platform="desktop", source=SOURCE)


def _actions(call: dict[str, Any], interpreter: Interpreter) -> list[Action]:
    given = call.get("params") or {}
    boxes = [Box.clipped(*box["rel_bbox"]) for box in (call.get("metadata") or {}).get("bboxes", [])]
    actions = interpreter.follow(Call(call["type"].lower(), [], given | given.get("position", {})))
    return [a.model_copy(update={"box": smallest_box_around(a.point, boxes)}) if a.point else a for a in actions]


IMPORTER = Importer(("*.json",), convert, whole_file)
