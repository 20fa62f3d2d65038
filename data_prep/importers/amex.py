"""AMEX's instruction chains: one JSON file an episode in `instruction_anno/`, in pixels of `device_dim`."""

from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item, whole_file
from data_prep.importers.context import Context
from data_prep.importers.episodes import episode, within_limit
from data_prep.records.actions import Action
from data_prep.records.calls import swipe
from data_prep.records.geometry import Size
from data_prep.records.schema import Record, Step


def convert(item: Item, context: Context) -> list[Record]:
    if item.path.parent.name == "element_anno":
        return []
    row = item.load()
    parts = [
        Step(image=context.find(step["image_path"], item.path, "screenshot"), action=_action(step))
        for step in within_limit(row["steps"])
    ]
    return episode(context, item.path.stem, row["instruction"], parts, platform="android", source={"dataset": "AMEX"})


def _action(step: dict[str, Any]) -> Action:
    size = Size(*step["device_dim"])
    match name := step["action"].lower():
        case "tap":
            return Action(type="click", point=places.point(step["touch_coord"], size))
        case "swipe":
            return swipe(places.point(step["touch_coord"], size), places.point(step["lift_coord"], size))
        case "type":
            return Action(type="type", text=step["type_text"])
        case "press_back" | "press_home" | "press_enter":
            return Action(type="key", keys=[name.removeprefix("press_")])
        case "task_complete" | "task_impossible":
            return Action(type="finish", status="success" if name == "task_complete" else "failure")
    raise InputError(f"unknown action {step['action']!r}")


IMPORTER = Importer(("*.json",), convert, whole_file)
