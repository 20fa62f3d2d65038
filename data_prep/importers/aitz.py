"""Android in the Zoo (IMNearth/CoAT) and CAGUI: one JSON list of steps an episode, beside its screenshots.

Points are y first and 0 to 1. Boxes are y, x, height, width: pixels in the Zoo, and 0 to 1 in CAGUI.
"""

import json
from functools import partial
from pathlib import PurePosixPath

from data_prep.errors import InputError
from data_prep.importers import aitw, places
from data_prep.importers.base import Importer, Item, whole_file
from data_prep.importers.context import Context
from data_prep.importers.episodes import within_limit
from data_prep.records.calls import OPPOSITE
from data_prep.records.schema import Step, Trajectory


def convert(source: dict[str, str], pixels: bool, item: Item, context: Context) -> Trajectory:
    rows = sorted(within_limit(item.load()), key=lambda row: int(row["step_id"]))
    if not rows or [int(row["step_id"]) for row in rows] != list(range(int(rows[0].get("episode_length", len(rows))))):
        raise InputError("the episode lacks some of its steps")
    steps = []
    for row in rows:
        image = context.find(row["image_path"] if context.root else PurePosixPath(row["image_path"]).name, item.path)
        touch, lift = (places.numbers(row[key])[::-1] for key in ("result_touch_yx", "result_lift_yx"))
        flat = [edge for box in json.loads(row["ui_positions"]) for edge in box]
        boxes = aitw.boxes(flat, context.size(image) if pixels else places.FRACTIONS)
        action = aitw.action(int(row["result_action_type"]), row["result_action_text"], touch, lift, boxes)
        description = row.get("coat_action_desc")
        if description and action.direction:  # The dataset says "scroll up" for what a record calls scrolling down.
            description = f"swipe {OPPOSITE[action.direction]}"
        steps.append(Step(image=image, action=action, description=description, thought=row.get("coat_action_think")))
    return Trajectory(
        id=rows[0]["episode_id"], task=rows[0]["instruction"], platform="mobile", steps=steps, source=source
    )


ZOO = {"dataset": "Android in the Zoo", "licence": "Apache-2.0"}
AITZ = Importer(("*.json",), partial(convert, ZOO, True), whole_file, skip=("test",))
CAGUI = Importer(("*.json",), partial(convert, {"dataset": "CAGUI", "licence": "CC BY-NC 4.0"}, False), whole_file)
