"""Mind2Web as SeeClick released it: each step has a screenshot of the viewport, and a box in pixels of it."""

import re
from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, within_limit
from data_prep.records.actions import Action
from data_prep.records.geometry import Box
from data_prep.records.schema import Record, Step

ELEMENT = re.compile(r"\[(\w+)\]\s*(\S.*?)\s*->", re.DOTALL)  # As in "[button]  Search -> CLICK".


def convert(item: Item, context: Context) -> list[Record]:
    task = item.load()
    fields: dict[str, Any] = {"platform": "web", "app": task.get("website"), "source": {"dataset": "Mind2Web"}}
    return episode(context, task["annotation_id"], task["confirmed_task"], read_steps(task, item, context), **fields)


def read_steps(task: dict[str, Any], item: Item, context: Context) -> list[Step | Gap]:
    steps = within_limit(task["actions"])
    if not any("bbox" in step for step in steps) and any("raw_html" in step for step in steps):
        raise InputError("no step has a `bbox`: the original release has no screenshots, so use SeeClick's")
    summaries = task.get("action_reprs") or [""] * len(steps)
    names = (f"{task['annotation_id']}-{step['action_uid']}.jpg" for step in steps)
    return [_step(*step, item, context) for step in zip(steps, summaries, names, strict=True)]


def _step(step: dict[str, Any], summary: str, name: str, item: Item, context: Context) -> Step | Gap:
    if "bbox" not in step:
        return Gap("it has no box")
    try:
        image, size = context.measure(name, item.path, "mind2web_images")
    except InputError as error:  # The release lacks some.
        return Gap(str(error))
    x, y, width, height = edges = places.numbers([step["bbox"][key] for key in ("x", "y", "width", "height")])
    places.refuse_fractions(edges, size)
    box = Box.clipped(x / size.width, y / size.height, width / size.width, height / size.height)
    if not box.area:
        return Gap("its element is not on the screenshot")
    type, value = step["operation"]["op"].lower(), step["operation"].get("value")
    if step["operation"].get("original_op", "").lower() == "hover":
        type = "move"
    action = Action(type=type, point=box.centre, box=box, text=value if type in ("type", "select") else None)
    return Step(image=image, action=action, description=f"{m[2]} ({m[1]})" if (m := ELEMENT.match(summary)) else None)


IMPORTER = Importer(("*.json",), convert, skip=("*test*.json",))
