"""TongUI's and ShowUI's `action`, `value` and `position`, with points from 0 to 1."""

import json
from typing import Any

from pydantic_core import from_json

from data_prep.records.actions import Action
from data_prep.records.calls import join_keys, only, split_keys
from data_prep.records.geometry import Point, Size
from data_prep.samples.dialects.base import Fields, History, ThoughtThenAction, inverse

DESKTOP = {
    "double_click": "left_click_double",
    "right_click": "right_click_single",
    "move": "hover",
    "type": "input",
    "key": "hot_key",
}
MOBILE = DESKTOP | {"click": "tap", "drag": "swipe"}
BUTTONS = {"press_home": ["home"], "press_back": ["back"], "enter": ["enter"], "copy": ["ctrl", "c"]}
TYPES = inverse(MOBILE) | {"select_text": "drag"}
VALUES = dict.fromkeys(("type", "select", "answer", "open_app", "finish"), "text")
VALUES |= {"scroll": "direction", "pinch": "direction", "key": "keys"}
DECIMALS = 4  # TongUI's own two would move a click by up to ten pixels of a 1080p screen.
WHOLE = Size(1, 1)


class TongUi(ThoughtThenAction):
    prompts = "tongui"
    history = History(images=3, actions=2)

    def encode(self, point: Point, size: Size) -> list[Any]:
        return [round(fraction, DECIMALS) for fraction in point]

    def decode(self, pair: Any, size: Size) -> Point:
        return super().decode(pair, WHOLE)

    def render_point(self, point: Point, description: str, size: Size) -> str:
        return json.dumps(self.encode(point, size))

    def parse_point(self, reply: str, size: Size) -> Point:
        return self.decode(from_json(reply), size)

    def _write(self, type: str, fields: Fields) -> str:
        name = (MOBILE if self.mobile else DESKTOP).get(type, type)
        value, position = fields.pop(VALUES.get(type, ""), None), fields.pop("point", None)
        if type == "drag":
            position = [position, fields.pop("end")]
        elif type == "key":
            is_button = self.mobile and value in (["home"], ["back"])
            name, value = (f"press_{value[0]}", None) if is_button else (name, join_keys(value))
        elif fields.get("status") == "success":
            del fields["status"]
        written = {"action": name.upper(), "value": value, "position": position, **fields}
        return f"Action: {json.dumps(written, ensure_ascii=False)}"

    def _read(self, reply: str, size: Size) -> Action:
        return only(self.actions(from_json(self.split(reply)[1])))

    def actions(self, written: Fields | list[Fields]) -> list[Action]:
        return [self._one(dict(fields)) for fields in (written if isinstance(written, list) else [written])]

    def _one(self, fields: Fields) -> Action:
        name, value, position = fields.pop("action").lower(), fields.pop("value", None), fields.pop("position", None)
        if name in BUTTONS:
            return Action(type="key", keys=BUTTONS[name])
        type = TYPES.get(name, name)
        if type in VALUES:
            fields[VALUES[type]] = split_keys(value) if type == "key" else value
        if type == "finish":
            fields.setdefault("status", "success")
        fields["point"], fields["end"] = position if type == "drag" else (position, None)
        return self._action(type, fields, WHOLE)
