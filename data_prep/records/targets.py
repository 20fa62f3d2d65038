"""The places that a record points at."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from data_prep.records.geometry import Box, Point, Size
from data_prep.records.schema import Record, Screen, Trajectory

TINY_TARGET_PIXELS = 4


class Target(NamedTuple):
    image: int  # Its place in the record's images.
    point: Point
    box: Box | None


def targets(record: Record) -> Iterator[Target]:
    if isinstance(record, Screen):
        yield from (Target(0, element.target, element.box) for element in record.elements)
    elif isinstance(record, Trajectory):
        for number, step in enumerate(record.steps):
            if step.action.point and not step.context_only:
                yield Target(number, step.action.point, step.action.box)


def tiny_targets(record: Record, sizes: Sequence[Size]) -> int:
    """How many labelled boxes are too small to point at, once the images are resized to `sizes`."""
    boxes = ((box, sizes[image]) for image, _, box in targets(record) if box)
    sides = (min((box.x2 - box.x1) * size.width, (box.y2 - box.y1) * size.height) for box, size in boxes)
    return sum(side < TINY_TARGET_PIXELS for side in sides)
