"""A sample before it is tokenized. Text and images are separate parts, so text can never pose as an image."""

from dataclasses import dataclass, field
from typing import NamedTuple

from data_prep.records.geometry import Size
from data_prep.records.schema import Objective, Role


@dataclass(frozen=True, slots=True)
class Picture:
    """An image by its content, at the size at which the model sees it."""

    name: str  # The hash of its bytes, with an extension.
    size: Size
    unit: int
    original: Size | None = field(default=None, compare=False)  # Shards do not keep it.

    @property
    def rows(self) -> int:
        return self.size.height // self.unit

    @property
    def columns(self) -> int:
        return self.size.width // self.unit

    @property
    def tokens(self) -> int:
        return self.rows * self.columns


class Turn(NamedTuple):
    role: Role
    parts: tuple[str | Picture, ...]


class Conversation(NamedTuple):
    id: str
    objective: Objective
    turns: list[Turn]
