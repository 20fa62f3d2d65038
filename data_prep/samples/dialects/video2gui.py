"""Video2GUI's JSON lists, in Qwen2.5-VL's own coordinates: x-first pixels of the resized image."""

import json
from typing import Any

from pydantic import TypeAdapter

from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size
from data_prep.samples.dialects.base import Dialect, Fields

_REPLY = TypeAdapter(tuple[dict[str, Any]])


class Video2Gui(Dialect):
    prompts = "video2gui"

    def render_point(self, point: Point, description: str, size: Size) -> str:
        return _dump({"point": self.encode(point, size), "label": description})

    def parse_point(self, reply: str, size: Size) -> Point:
        return self.decode(_load(reply).get("point"), size)

    def _write(self, type: str, fields: Fields) -> str:
        return _dump({"action": type, **fields})

    def _read(self, reply: str, size: Size) -> Action:
        fields = _load(reply)
        return self._action(fields.pop("action", None), fields, size)


def _dump(fields: Fields) -> str:
    return json.dumps([fields], ensure_ascii=False)


def _load(reply: str) -> Fields:
    """The JSON is the last line, and its strings escape newlines, so no thought can be taken for it."""
    return _REPLY.validate_json(reply.strip().rpartition("\n")[2])[0]
