"""Places on a screen: x first, 0 to 1, on the upright image."""

from typing import Annotated, NamedTuple

from pydantic import AfterValidator, BeforeValidator


def _on_screen(value: float) -> float:
    if not 0 <= value <= 1:
        raise ValueError(
            f"{value:g} is off the screen: coordinates run from 0 to 1, so divide pixels by the image size"
        )
    return value


def _not_a_truth_value(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{str(value).lower()} is not a valid number")
    return value


Fraction = Annotated[float, BeforeValidator(_not_a_truth_value), AfterValidator(_on_screen)]


class Size(NamedTuple):
    width: int
    height: int


class Point(NamedTuple):
    x: Fraction
    y: Fraction

    def pixel(self, size: Size) -> tuple[int, int]:
        return min(round(self.x * size.width), size.width - 1), min(round(self.y * size.height), size.height - 1)


class Box(NamedTuple):
    x1: Fraction
    y1: Fraction
    x2: Fraction
    y2: Fraction

    @classmethod
    def clipped(cls, left: float, top: float, width: float, height: float) -> "Box":
        """The on-screen part of a box given by its corner and its size."""
        return cls(*(min(max(float(edge), 0.0), 1.0) for edge in (left, top, left + width, top + height)))

    @property
    def centre(self) -> Point:
        return Point((self.x1 + self.x2) / 2, (self.y1 + self.y2) / 2)

    @property
    def area(self) -> float:
        return (self.x2 - self.x1) * (self.y2 - self.y1)

    def contains(self, point: Point) -> bool:
        return self.x1 <= point.x <= self.x2 and self.y1 <= point.y <= self.y2


def _in_order(box: Box) -> Box:
    if box.x1 > box.x2 or box.y1 > box.y2:
        raise ValueError(f"box {list(box)} ends before it starts: a box is x1, y1, x2, y2, not x, y, width, height")
    return box


CheckedBox = Annotated[Box, AfterValidator(_in_order)]


def smallest_box_around(point: Point, boxes: list[Box]) -> Box | None:
    return min((box for box in boxes if box.contains(point)), key=lambda box: box.area, default=None)
