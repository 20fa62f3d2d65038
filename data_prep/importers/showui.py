"""ShowUI (showlab/ShowUI): `metadata/*.json` beside `images/`, for grounding or for GUIAct's navigation."""

from contextlib import suppress
from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.episodes import episode, screen, steps, within_limit
from data_prep.records.actions import Action
from data_prep.records.schema import Record
from data_prep.samples.dialects.tongui import TongUi

SOURCE = {"dataset": "ShowUI"}


def convert(item: Item, context: Context) -> list[Record]:
    row = item.load()
    image = _find(row["img_url"], item, context)
    if "element" in row:
        labels = [(element["instruction"], places.corners(element["bbox"])) for element in row["element"]]
        return screen(context, item.id, image, labels, source=SOURCE)
    history = within_limit(row.get("step_history") or [])
    parts = [part for earlier in history for part in steps(image, _actions(earlier), learned=False)]
    parts += steps(image, _actions(row["step"]))
    return episode(context, item.id, row["task"], parts, source=SOURCE | {"episode": row["task"]})


def _actions(step: Any) -> list[Action]:
    if isinstance(step, list):
        return [action for entry in step for action in _actions(entry)]
    if "step" in step:
        return _actions(step["step"])
    written = {"action": step["action_type"], "value": step.get("action_value"), "position": step.get("point")}
    return TongUi().actions(written)


def _find(name: str, item: Item, context: Context) -> str:
    """The navigation sets leave the extension out."""
    for extension in (".png", ".jpg") if not name.lower().endswith((".png", ".jpg", ".jpeg")) else ():
        with suppress(InputError):
            return context.find(name + extension, item.path)
    return context.find(name, item.path)


IMPORTER = Importer(("*.json", "*.jsonl"), convert, skip=("*test*.json*",))
