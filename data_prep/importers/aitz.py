"""Android in the Zoo (IMNearth/CoAT): one JSON list of steps an episode, beside its screenshots.

Points are y first and 0 to 1. Boxes are y, x, height, width in pixels. Directions name the finger's way.
"""

import json
import math
from pathlib import PurePosixPath
from typing import Any

from PIL import Image

from data_prep.errors import InputError
from data_prep.importers.base import ImageFinder, Importer, Item, whole_file
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point, smallest_box_around
from data_prep.records.schema import Step, Trajectory

TYPE, GESTURE = 3, 4
FIXED = {
    5: Action(type="key", keys=["back"]),
    6: Action(type="key", keys=["home"]),
    7: Action(type="key", keys=["enter"]),
    10: Action(type="finish", status="success"),
    11: Action(type="finish", status="failure"),
}
TAP_DISTANCE = 0.04
OPPOSITE = {"up": "down", "down": "up", "left": "right", "right": "left"}


def convert(item: Item, images: ImageFinder) -> Trajectory:
    rows = sorted(item.load(), key=lambda row: int(row["step_id"]))
    if not rows or [int(row["step_id"]) for row in rows] != list(range(int(rows[0]["episode_length"]))):
        raise InputError("the episode lacks some of its steps")
    steps = []
    for row in rows:
        name = row["image_path"] if images.root else PurePosixPath(row["image_path"]).name
        image = images.find(name, item.path.parent)
        with Image.open(images.out / image) as screenshot:
            action = _action(row, *screenshot.size)
        description = row.get("coat_action_desc")
        if action.direction:  # The dataset says "scroll up" for what a record calls scrolling down.
            description = f"swipe {OPPOSITE[action.direction]}"
        steps.append(Step(image=image, action=action, description=description, thought=row.get("coat_action_think")))
    return Trajectory(
        id=rows[0]["episode_id"],
        task=rows[0]["instruction"],
        platform="mobile",
        steps=steps,
        source={"dataset": "Android in the Zoo", "licence": "Apache-2.0"},
    )


def _action(row: dict[str, Any], width: int, height: int) -> Action:
    code = int(row["result_action_type"])
    if code in FIXED:
        return FIXED[code]
    if code == TYPE:
        return Action(type="type", text=row["result_action_text"])
    if code != GESTURE:
        raise InputError(f"unknown result_action_type {code}")
    touch, lift = (Point(*reversed(json.loads(row[key]))) for key in ("result_touch_yx", "result_lift_yx"))
    if math.dist(touch, lift) <= TAP_DISTANCE:
        boxes = [
            Box.clipped(x / width, y / height, w / width, h / height) for y, x, h, w in json.loads(row["ui_positions"])
        ]
        return Action(type="click", point=touch, box=smallest_box_around(touch, boxes))
    across, down = lift.x - touch.x, lift.y - touch.y
    finger = ("down" if down > 0 else "up") if abs(down) >= abs(across) else ("right" if across > 0 else "left")
    return Action(type="scroll", direction=OPPOSITE[finger])


IMPORTER = Importer((".json",), whole_file, convert)
