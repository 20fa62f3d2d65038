"""Video2GUI's JSON lists, in Qwen2.5-VL's own coordinates: x-first pixels of the resized image."""

import json
import tomllib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size

PROMPTS = tomllib.loads(Path(__file__).with_suffix(".toml").read_text(encoding="utf-8"))
_REPLY = TypeAdapter(tuple[dict[str, Any]])
_PAIR = TypeAdapter(tuple[float, float])
_POINT = TypeAdapter(Point)


class Video2Gui:
    system: str = PROMPTS["system"]

    def ask_point(self, description: str) -> str:
        return PROMPTS["ground"].format(description=description)

    def render_point(self, point: Point, description: str, size: Size) -> str:
        return _dump({"point": _to_pixels(point, size), "label": description})

    def parse_point(self, reply: str, size: Size) -> Point:
        return _from_pixels(_load(reply).get("point"), size)

    def ask_action(self, task: str, history: Sequence[str]) -> str:
        lines = [PROMPTS["task"].format(task=task)]
        return "\n".join([*lines, PROMPTS["history"], *history] if history else lines)

    def render_action(
        self, action: Action, size: Size, thought: str | None = None, description: str | None = None
    ) -> str:
        fields = action.model_dump(exclude_none=True, exclude={"type", "box"})
        _convert_points(fields, lambda point: _to_pixels(Point(*point), size))
        lines = [f"{name}: {text}" for name, text in (("Thought", thought), ("Action", description)) if text]
        return "\n".join([*lines, _dump({"action": action.type, **fields})])

    def parse_action(self, reply: str, size: Size) -> Action:
        fields = _load(reply)
        try:
            _convert_points(fields, lambda pixels: _from_pixels(pixels, size))
        except TypeError as error:
            raise ValueError(f"paths must be lists of points: {reply!r}") from error
        return Action.model_validate({"type": fields.pop("action", None), **fields})


def _to_pixels(point: Point, size: Size) -> list[int]:
    return [min(round(fraction * side), side - 1) for fraction, side in zip(point, size, strict=True)]


def _from_pixels(pixels: Any, size: Size) -> Point:
    x, y = _PAIR.validate_python(pixels)
    return _POINT.validate_python((x / size.width, y / size.height))


def _convert_points(fields: dict[str, Any], convert: Callable[[Any], Any]) -> None:
    for name in fields.keys() & {"point", "end"}:
        fields[name] = convert(fields[name])
    if "paths" in fields:
        fields["paths"] = [[convert(point) for point in path] for path in fields["paths"]]


def _dump(fields: dict[str, Any]) -> str:
    return json.dumps([fields], ensure_ascii=False)


def _load(reply: str) -> dict[str, Any]:
    """The JSON is the last line, and its strings escape newlines, so no thought can be taken for it."""
    return _REPLY.validate_json(reply.strip().rpartition("\n")[2])[0]
