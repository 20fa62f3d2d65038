"""AndroidControl: TFRecords with one example an episode, in pixels. The last screenshot becomes a `finish` step."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item, holding
from data_prep.importers.context import SPLIT_OPTIONS, Context
from data_prep.importers.episodes import episode, within_limit
from data_prep.importers.tfrecord import Example, one, read_examples
from data_prep.records.actions import Action
from data_prep.records.geometry import Size
from data_prep.records.schema import Record, Step

SOURCE = {"dataset": "AndroidControl"}


def items(path: Path) -> Iterator[Item]:
    for number, example in enumerate(read_examples(path), 1):
        yield holding(Item(path, dict, number=number), example)


def convert(item: Item, context: Context) -> list[Record]:
    example = item.load()
    if not context.in_split(id := one(example, "episode_id"), item.path.with_name("splits.json")):
        return []
    *images, last = (context.store(content) for content in within_limit(example["screenshots"]))
    if len(images) != len(example["actions"]):
        raise InputError(f"{len(example['actions'])} actions need one more screenshot, but there are {len(images) + 1}")
    said = zip(images, example["actions"], example["step_instructions"], strict=True)
    parts = [
        Step(image=image, action=action(json.loads(written), size(example, number)), description=words.decode())
        for number, (image, written, words) in enumerate(said)
    ]
    parts.append(Step(image=last, action=Action(type="finish", status="success")))
    return episode(context, id, one(example, "goal"), parts, platform="android", source=SOURCE)


def size(example: Example, number: int) -> Size:
    return Size(example["screenshot_widths"][number], example["screenshot_heights"][number])


def action(written: dict[str, Any], size: Size) -> Action:
    match type := written["action_type"].lower():
        case "click" | "long_press":
            return Action(type=type, point=places.point((written["x"], written["y"]), size))
        case "scroll":
            return Action(type="scroll", direction=written["direction"])
        case "open_app":
            return Action(type="open_app", text=written["app_name"])
        case "input_text":
            return Action(type="type", text=written["text"])
        case "navigate_home" | "navigate_back":
            return Action(type="key", keys=[type.removeprefix("navigate_")])
        case "wait":
            return Action(type="wait")
    raise InputError(f"unknown action_type {type!r}")


IMPORTER = Importer(("*-of-*", "*.tfrecord*"), convert, items, SPLIT_OPTIONS)
