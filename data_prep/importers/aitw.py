"""Android in the Wild: TFRecords with one example a step, or SeeClick's JSON of the same episodes.

The TFRecords give y first, and boxes as y, x, height, width. SeeClick's points are x first; its boxes are unchanged.
"""

from collections.abc import Iterator, Sequence
from itertools import groupby, islice
from pathlib import Path
from typing import Any

from PIL import Image

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item, holding, load_whole
from data_prep.importers.context import SPLIT_OPTIONS, Context
from data_prep.importers.episodes import episode, within_limit
from data_prep.importers.tfrecord import Example, one, read_examples
from data_prep.records.actions import Action
from data_prep.records.calls import gesture
from data_prep.records.geometry import Box, Size, smallest_box_around
from data_prep.records.images import to_png
from data_prep.records.schema import MAX_STEPS, Record, Step

LONG_PRESS, TYPE, GESTURE = 0, 3, 4
FIXED = {
    1: Action(type="wait"),  # This and the long press are CAGUI's additions.
    5: Action(type="key", keys=["back"]),
    6: Action(type="key", keys=["home"]),
    7: Action(type="key", keys=["enter"]),
    10: Action(type="finish", status="success"),
    11: Action(type="finish", status="failure"),
}
SOURCE = {"dataset": "Android in the Wild"}


def action(code: int, text: str, touch: Sequence[float], lift: Sequence[float], boxes: Sequence[Box]) -> Action:
    """`touch` and `lift` are x first."""
    if code in FIXED:
        return FIXED[code]
    if code == TYPE:
        return Action(type="type", text=text)
    if code not in (GESTURE, LONG_PRESS):
        raise InputError(f"unknown action code {code}")
    start = places.point(touch)
    made = gesture(start, places.point(lift)) if code == GESTURE else Action(type="long_press", point=start)
    return made.model_copy(update={"box": smallest_box_around(start, list(boxes))}) if made.point else made


def boxes(flat: Sequence[float], unit: Size = places.FRACTIONS) -> list[Box]:
    quadruples = zip(*[iter(flat)] * 4, strict=True)
    return [Box.clipped(x / unit.width, y / unit.height, w / unit.width, h / unit.height) for y, x, h, w in quadruples]


def items(path: Path) -> Iterator[Item]:
    episodes: Iterator[list[Any]]
    if path.suffix.lower() == ".json":
        episodes = (steps for subset in load_whole(path).values() for steps in subset)
    else:
        groups = groupby(read_examples(path), lambda example: example["episode_id"])
        episodes = (list(islice(examples, MAX_STEPS + 1)) for _, examples in groups)
    for number, found in enumerate(episodes, 1):
        yield holding(Item(path, list, number=number), found)


def convert(item: Item, context: Context) -> list[Record]:
    rows = within_limit(item.load())
    if "img_filename" in rows[0]:
        id, goal = rows[0].get("ep_id", item.id), rows[0]["goal"]
        parts = [_seeclick_step(row, item, context) for row in rows]
    else:
        rows = sorted(rows, key=lambda example: example["step_id"])
        id, goal = one(rows[0], "episode_id"), one(rows[0], "goal_info")
        if not context.in_split(id, item.path.parent.parent / "splits" / "standard.json"):
            return []
        if [one(example, "step_id") for example in rows] != list(range(one(rows[0], "episode_length"))):
            raise InputError("the episode lacks some of its steps")
        parts = [_step(example, context) for example in rows]
    return episode(context, id, goal, parts, platform="android", source=SOURCE)


def _step(example: Example, context: Context) -> Step:
    content, size = example["image/encoded"][0], (one(example, "image/width"), one(example, "image/height"))
    if len(content) == size[0] * size[1] * one(example, "image/channels"):  # Raw pixels, in spite of the name.
        content = to_png(Image.frombytes({1: "L", 3: "RGB", 4: "RGBA"}[one(example, "image/channels")], size, content))
    touch, lift = (example.get(f"results/yx_{end}", [])[::-1] for end in ("touch", "lift"))
    text = b"".join(example.get("results/type_action", [])).decode()
    found = boxes(example.get("image/ui_annotations_positions", []))
    return Step(
        action=action(one(example, "results/action_type"), text, touch, lift, found), image=context.store(content)
    )


def _seeclick_step(row: dict[str, Any], item: Item, context: Context) -> Step:
    made = action(row["action_type_id"], row["type_text"], row["touch"], row["lift"], boxes(row["annot_position"]))
    return Step(image=context.find(f"{row['img_filename']}.png", item.path, "aitw_images"), action=made)


IMPORTER = Importer(
    ("*-of-*", "*.tfrecord*", "aitw*.json"), convert, items, SPLIT_OPTIONS, skip=("*test*.json", "*val*.json")
)
