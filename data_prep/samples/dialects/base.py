"""What packing, evaluation and the agent need from a dialect."""

from collections.abc import Sequence
from typing import Protocol

from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size


class Dialect(Protocol):
    """`size` is always the image as the model sees it. Each `parse` undoes its `render`, or raises ValueError."""

    system: str

    def ask_point(self, description: str) -> str: ...

    def render_point(self, point: Point, description: str, size: Size) -> str: ...

    def parse_point(self, reply: str, size: Size) -> Point: ...

    def ask_action(self, task: str, history: Sequence[str]) -> str:
        """`history` holds each earlier action as `render_action` wrote it, without thought or description."""

    def render_action(
        self, action: Action, size: Size, thought: str | None = None, description: str | None = None
    ) -> str: ...

    def parse_action(self, reply: str, size: Size) -> Action: ...
