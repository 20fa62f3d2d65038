"""A dataset's own coordinates to the records'. Numbers that cannot be in the stated unit are refused."""

import json
from collections.abc import Sequence
from typing import Any

from pydantic import TypeAdapter

from data_prep.errors import InputError
from data_prep.records.geometry import Box, Point, Size

FRACTIONS, GRID = Size(1, 1), Size(1000, 1000)
OVERHANG = 0.5  # Of the screen. Elements are cut off by its edge, but a box further out is in another unit.
EDGE = 0.005  # Rounding may put a point this far outside.
_NUMBERS = TypeAdapter(list[float])


def numbers(value: Any) -> list[float]:
    """A list, also as several datasets have it: written out in a string."""
    return _NUMBERS.validate_python(json.loads(value) if isinstance(value, str) else value)


def point(pair: Any, unit: Size = FRACTIONS) -> Point:
    return Point(*(min(max(value, 0.0), 1.0) for value in _scaled(numbers(pair), 2, unit, EDGE)))


def corners(edges: Any, unit: Size = FRACTIONS) -> Box:
    """From x1, y1, x2, y2: the part that is on the screen."""
    x1, y1, x2, y2 = _scaled(numbers(edges), 4, unit, OVERHANG)
    if x1 > x2 or y1 > y2:
        raise InputError(f"box {edges} ends before it starts, so it is not x1, y1, x2, y2")
    return Box(*(min(max(edge, 0.0), 1.0) for edge in (x1, y1, x2, y2)))


def corner_and_size(box: Any, unit: Size = FRACTIONS) -> Box:
    x, y, width, height = numbers(box)
    return corners([x, y, x + width, y + height], unit)


def refuse_fractions(values: Sequence[float], unit: Size) -> None:
    if unit != FRACTIONS and max(values) <= 1 and any(0 < value < 1 for value in values):
        raise InputError(f"{values} runs from 0 to 1, where this format counts up to {unit.width}x{unit.height}")


def _scaled(values: Sequence[float], count: int, unit: Size, slack: float) -> list[float]:
    if len(values) != count:
        raise InputError(f"{values} should be {count} numbers")
    refuse_fractions(values, unit)
    scaled = [value / unit[place % 2] for place, value in enumerate(values)]
    if not all(-slack <= value <= 1 + slack for value in scaled):
        span = "0 to 1, so these may be pixels" if unit == FRACTIONS else f"0 to {unit.width}x{unit.height}"
        raise InputError(f"{values} is off the screen: this format's coordinates run from {span}")
    return scaled
