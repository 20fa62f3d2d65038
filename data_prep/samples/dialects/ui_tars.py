"""UI-TARS's Python calls. Version 1.5 points in pixels of the resized image, and 1.0 on a grid of 0 to 1,000."""

import re
from typing import Any

from data_prep.records.actions import Action
from data_prep.records.calls import Call, join_keys, only, parse_calls, split_keys
from data_prep.records.geometry import Point, Size
from data_prep.samples.dialects.base import Fields, ThoughtThenAction, inverse, renamed

NAMES = {"double_click": "left_double", "right_click": "right_single", "move": "hover", "key": "hotkey"}
NAMES |= {"finish": "finished"}
PARAMETERS = {"point": "start_box", "end": "end_box", "text": "content", "keys": "key"}
OURS = inverse(PARAMETERS) | {"start_point": "point", "end_point": "end", "app_name": "text", "hotkey": "keys"}
GRID = Size(1000, 1000)


class UiTars(ThoughtThenAction):
    prompts = "ui_tars"

    def _write(self, type: str, fields: Fields) -> str:
        for name in fields.keys() & {"point", "end"}:
            fields[name] = "({},{})".format(*fields[name])
        if self.mobile and fields.get("keys") in (["home"], ["back"]):
            type = f"press_{fields.pop('keys')[0]}"
        elif type == "key":
            fields["keys"] = join_keys(fields["keys"])
        elif type == "open_app":
            fields["app_name"] = fields.pop("text")
        elif fields.get("status") == "success":
            del fields["status"]
        arguments = ", ".join(f"{name}={value!r}" for name, value in renamed(fields, PARAMETERS).items())
        return f"Action: {NAMES.get(type, type)}({arguments})"

    def _read(self, reply: str, size: Size) -> Action:
        return only(self._one(call, size) for call in parse_calls(self.split(reply)[1]))

    def _one(self, call: Call, size: Size) -> Action:
        type, fields = inverse(NAMES).get(call.name, call.name), renamed(call.named, OURS)
        for name in fields.keys() & {"point", "end"}:
            fields[name] = _centre(fields[name])
        if type in ("press_home", "press_back"):
            type, fields["keys"] = "key", [type.removeprefix("press_")]
        elif type == "key":
            fields["keys"] = split_keys(fields["keys"])
        elif type in ("finish", "call_user"):
            type, fields["status"] = "finish", fields.get("status", "success" if type == "finish" else "failure")
        elif type == "scroll" and "direction" not in fields:  # On a phone, version 1.0 gives the finger's path.
            type = "drag"
        fields.pop("time", None)  # A long press's, in no stated unit.
        return self._action(type, fields, size)


class UiTars1(UiTars):
    def encode(self, point: Point, size: Size) -> list[Any]:
        return super().encode(point, GRID)

    def decode(self, pair: Any, size: Size) -> Point:
        return super().decode(pair, GRID)


def _centre(text: str) -> list[float] | None:
    """Of a point or a box, in any of the three spellings."""
    numbers = [float(number) for number in re.findall(r"-?\d+(?:\.\d+)?", text)]
    if len(numbers) == 4:
        return [(numbers[0] + numbers[2]) / 2, (numbers[1] + numbers[3]) / 2]
    return numbers or None
