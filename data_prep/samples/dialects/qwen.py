"""Qwen2.5-VL's `computer_use` and `mobile_use` tool calls, in pixels of the resized image."""

import json
import math
import re
from collections.abc import Iterable, Iterator

from pydantic_core import from_json

from data_prep.records.actions import Action
from data_prep.records.calls import only, split_keys
from data_prep.records.geometry import Size
from data_prep.samples.dialects.base import Dialect, Fields, inverse, renamed

DESKTOP = {"click": "left_click", "move": "mouse_move", "finish": "terminate"}
MOBILE = {"drag": "swipe", "open_app": "open", "finish": "terminate"}
PARAMETERS = {"point": "coordinate", "end": "coordinate2", "seconds": "time"}
BUTTONS = (["back"], ["home"], ["menu"], ["enter"])
SCROLLS = {"scroll": ("up", "down"), "hscroll": ("right", "left")}  # What positive and negative `pixels` reveal.
USUAL_PIXELS = 500  # As a whole number, it stands for a scroll that states no amount.
# Only the calls that end the reply. JSON escapes its newlines, so no text inside a call can pass for one.
_CALL = re.compile(r"<tool_call>\s*(\{[^\n]*\})\s*</tool_call>\s*\Z")


class Qwen(Dialect):
    prompts = "qwen"

    def _write(self, type: str, fields: Fields) -> str:
        name = (MOBILE if self.mobile else DESKTOP).get(type, type)
        if type == "drag" and not self.mobile:
            start = self._write("move", {"point": fields.pop("point")})
            return f"{start}\n{self._write('left_click_drag', {'point': fields.pop('end'), **fields})}"
        if type == "scroll":
            direction, amount = fields.pop("direction"), fields.pop("amount", USUAL_PIXELS)
            name = "scroll" if direction in SCROLLS["scroll"] else "hscroll"
            fields["pixels"] = abs(amount) if direction == SCROLLS[name][0] else -abs(amount)
        elif self.mobile and fields.get("keys") in BUTTONS:
            name, fields = "system_button", {"button": fields["keys"][0].title()}
        arguments = {"action": name, **renamed(fields, PARAMETERS)}
        call = {"name": "mobile_use" if self.mobile else "computer_use", "arguments": arguments}
        return f"<tool_call>\n{json.dumps(call, ensure_ascii=False)}\n</tool_call>"

    def _preamble(self, thought: str | None, description: str | None) -> list[str]:
        """A thought that ended in a call would be read as part of the action."""
        return [line.replace("</tool_call>", "</tool call>") for line in super()._preamble(thought, description)]

    def _read(self, reply: str, size: Size) -> Action:
        calls: list[Fields] = []
        while match := _CALL.search(reply):
            calls.insert(0, from_json(match[1])["arguments"])
            reply = reply[: match.start()]
        return only(self.actions(calls, size))

    def actions(self, calls: Iterable[Fields], size: Size) -> Iterator[Action]:
        """From each call's arguments. A drag starts, and a click without a place falls, where the pointer is."""
        pointer = None
        for call in calls:
            fields = renamed(call, inverse(PARAMETERS))
            name = fields.pop("action").lower()
            if name == "left_click_drag":
                name, fields["point"], fields["end"] = "drag", pointer, fields["point"]
            elif name.endswith("click"):
                fields["point"] = fields.get("point") or pointer
            elif name in SCROLLS:
                pixels = fields.pop("pixels")
                amount = None if type(pixels) is int and abs(pixels) == USUAL_PIXELS else abs(pixels)
                name, fields["direction"], fields["amount"] = (
                    "scroll",
                    SCROLLS[name][math.copysign(1, pixels) < 0],
                    amount,
                )
            elif name in ("key", "system_button"):
                name, fields = "key", {"keys": split_keys(fields.get("keys") or fields.get("button") or fields["text"])}
            pointer = fields.get("end") or fields.get("point") or pointer
            yield self._action((inverse(DESKTOP) | inverse(MOBILE)).get(name, name), fields, size)
