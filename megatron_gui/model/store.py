"""Named tensors kept as rectangles in safetensors files, and read back in any other rectangles.

A Hugging Face folder is the case of one rectangle a tensor. A checkpoint holds whatever each rank had, so the same
reader loads a model, resumes at another layout, and exports. Files are memory-mapped: a rank reads only its part.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Container, Iterable
from pathlib import Path
from typing import Any, NamedTuple

import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from data_prep.errors import InputError
from data_prep.jobs.atomic import flush_to_disk


class Rectangle(NamedTuple):
    row: int
    column: int
    rows: int
    columns: int

    @classmethod
    def whole(cls, shape: Iterable[int]) -> "Rectangle":
        rows, *others = tuple(shape) or (1,)
        return cls(0, 0, rows, math.prod(others))

    def overlap(self, other: "Rectangle") -> "Rectangle | None":
        row, column = max(self.row, other.row), max(self.column, other.column)
        rows = min(self.row + self.rows, other.row + other.rows) - row
        columns = min(self.column + self.columns, other.column + other.columns) - column
        return Rectangle(row, column, rows, columns) if rows > 0 and columns > 0 else None

    def within(self, outer: "Rectangle") -> tuple[slice, slice]:
        row, column = self.row - outer.row, self.column - outer.column
        return slice(row, row + self.rows), slice(column, column + self.columns)


class Patch(NamedTuple):
    name: str
    place: Rectangle
    values: Tensor  # [rows, columns]


def open_safetensors(path: Path) -> Any:
    try:
        return safe_open(path, "pt")
    except (OSError, SafetensorError) as error:
        raise InputError(f"cannot read {path}: {error}. The file is missing, damaged or only partly copied") from error


def write_safetensors(path: Path, tensors: dict[str, Tensor]) -> None:
    save_file(tensors, path, metadata={"format": "pt"})
    path.chmod(path.parent.stat().st_mode & 0o666)  # The library lets only the owner read, whatever the umask.
    flush_to_disk(path)


class Store:
    def __init__(self, origin: Path | str) -> None:
        self.origin = origin
        self._stored: dict[str, list[tuple[Rectangle, Callable[[], Tensor]]]] = defaultdict(list)

    def add(self, name: str, place: Rectangle, load: Callable[[], Tensor]) -> None:
        self._stored[name].append((place, load))

    def without(self, names: Container[str]) -> "Store":
        rest = Store(self.origin)
        rest._stored.update((name, list(parts)) for name, parts in self._stored.items() if name not in names)
        return rest

    def fill(self, patch: Patch) -> None:
        """Copy the stored values into the patch. Every element must be there exactly once."""
        filled = 0
        for place, load in self._stored.get(patch.name, []):
            if common := place.overlap(patch.place):
                stored = load().reshape(place.rows, place.columns)
                patch.values[common.within(patch.place)] = stored[common.within(place)]
                filled += common.rows * common.columns
        if filled != patch.values.numel():
            raise InputError(f"{self.origin} does not hold all of {patch.name}")

    def read(self, name: str, shape: tuple[int, ...], dtype: torch.dtype = torch.float32) -> Tensor:
        tensor, place = torch.empty(shape, dtype=dtype, device="cpu"), Rectangle.whole(shape)
        self.fill(Patch(name, place, tensor.view(place.rows, place.columns)))
        return tensor
