"""Distances on a screen, as shares of its diagonal, so that they mean the same across and down."""

import math
from collections.abc import Iterable

from data_prep.records.geometry import Box, Point, Size


def distance(a: Point, b: Point, size: Size) -> float:
    return math.hypot((a.x - b.x) * size.width, (a.y - b.y) * size.height) / math.hypot(*size)


def gap(a: Box | Point, b: Box | Point, size: Size) -> float:
    """Zero where the two touch."""
    across, down = max(a[0] - b[-2], b[0] - a[-2], 0.0), max(a[1] - b[-1], b[1] - a[-1], 0.0)
    return distance(Point(0, 0), Point(across, down), size)


def around(boxes: Iterable[Box]) -> Box:
    x1, y1, x2, y2 = zip(*boxes, strict=True)
    return Box(min(x1), min(y1), max(x2), max(y2))
