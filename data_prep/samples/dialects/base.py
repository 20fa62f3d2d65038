"""What packing, evaluation and the agent need from a dialect."""

import tomllib
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from typing import Any, ClassVar, Self

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter

from data_prep.errors import InputError
from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size

MOBILE_PLATFORMS = ("mobile", "phone", "tablet", "android", "ios", "ipados")
_PAIR = TypeAdapter(tuple[float, float])
_POINT = TypeAdapter(Point)

Fields = dict[str, Any]  # An action's parameters under the records' names, with points in the dialect's coordinates.


class History(BaseModel):
    """How much of the past a sample shows."""

    model_config = ConfigDict(frozen=True)

    images: int | None = Field(None, ge=1)  # Without it, an action sample has one and a trajectory all.
    actions: int | None = Field(None, ge=0)


@dataclass(frozen=True)
class Dialect(ABC):
    """`size` is always the image as the model sees it. Each `parse` undoes its `render`, or raises ValueError.

    Where a model's own syntax has no word for an action or a parameter, the records' name for it is used.
    """

    prompts: ClassVar[str]  # The name of its TOML file.
    history: ClassVar[History] = History()
    mobile: bool = False

    def on(self, platform: str | None) -> Self:
        return replace(self, mobile=platform in MOBILE_PLATFORMS)

    def system(self, size: Size) -> str:
        return self._prompt("system").format(**size._asdict())

    def ask_point(self, description: str) -> str:
        return self._prompt("ground").format(description=description)

    def render_point(self, point: Point, description: str, size: Size) -> str:
        return self.render_action(Action(type="click", point=point), size)

    def parse_point(self, reply: str, size: Size) -> Point:
        if (point := self.parse_action(reply, size).point) is None:
            raise InputError(f"the reply has no point: {reply!r}")
        return point

    def ask_action(self, task: str, history: Sequence[str]) -> str:
        """`history` holds each earlier action as `render_action` wrote it, without thought or description."""
        lines = [self._prompt("task").format(task=task)]
        return "\n".join([*lines, self._prompt("history"), *history] if history else lines)

    def render_action(
        self, action: Action, size: Size, thought: str | None = None, description: str | None = None
    ) -> str:
        fields = action.model_dump(exclude_none=True, exclude={"type", "box"})
        _convert_points(fields, lambda point: self.encode(Point(*point), size))
        return "\n".join([*self._preamble(thought, description), self._write(action.type, fields)])

    def parse_action(self, reply: str, size: Size) -> Action:
        try:
            return self._read(reply, size)
        except (TypeError, LookupError, AttributeError) as error:
            raise InputError(f"not an action in this dialect ({error!r}): {reply[-200:]!r}") from error

    def encode(self, point: Point, size: Size) -> list[Any]:
        """Pixels of the resized image, unless a dialect has its own coordinates."""
        return list(point.pixel(size))

    def decode(self, pair: Any, size: Size) -> Point:
        x, y = _PAIR.validate_python(pair)
        return _POINT.validate_python((x / size.width, y / size.height))

    def _action(self, type: Any, fields: Fields, size: Size) -> Action:
        fields = {name: value for name, value in fields.items() if value is not None}
        _convert_points(fields, lambda pair: self.decode(pair, size))
        return Action.model_validate({**fields, "type": type})

    def _preamble(self, thought: str | None, description: str | None) -> list[str]:
        return [f"{name}: {text}" for name, text in (("Thought", thought), ("Action", description)) if text]

    def _prompt(self, name: str) -> str:
        prompts = _load_prompts(self.prompts)
        return prompts.get(f"mobile_{name}" if self.mobile else name, prompts[name])

    @abstractmethod
    def _write(self, type: str, fields: Fields) -> str: ...

    @abstractmethod
    def _read(self, reply: str, size: Size) -> Action: ...


class ThoughtThenAction(Dialect):
    """A `Thought:` line, which also holds the description, and then the action after `Action:`."""

    def _preamble(self, thought: str | None, description: str | None) -> list[str]:
        return [f"Thought: {' '.join(filter(None, (thought, description)))}"] if thought or description else []

    @staticmethod
    def split(reply: str) -> tuple[str, str]:
        """An action escapes its newlines, so the last line that starts with `Action:` is never inside one."""
        thought, _, action = f"\n{reply}".rpartition("\nAction:")
        return thought.strip().removeprefix("Thought:").strip(), action.strip()


def renamed(fields: Fields, names: dict[str, str]) -> Fields:
    return {names.get(name, name): value for name, value in fields.items()}


def inverse(names: dict[str, str]) -> dict[str, str]:
    return {theirs: ours for ours, theirs in names.items()}


@cache
def _load_prompts(name: str) -> dict[str, str]:
    return tomllib.loads(Path(__file__).with_name(f"{name}.toml").read_text(encoding="utf-8"))


def _convert_points(fields: Fields, convert: Callable[[Any], Any]) -> None:
    for name in fields.keys() & {"point", "end"}:
        fields[name] = convert(fields[name])
    if "paths" in fields:
        fields["paths"] = [[convert(point) for point in path] for path in fields["paths"]]
