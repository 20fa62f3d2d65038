"""Tell swapped x and y from the screenshots: something is drawn at a real target, and seldom at its mirror image."""

import math
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import numpy as np

from data_prep.records.geometry import Point
from data_prep.records.images import read_pixels
from data_prep.records.jsonl import Line, read_lines
from data_prep.records.targets import targets

PLACES = 64  # Spread through the file.
IMAGES_PER_RECORD, TARGETS_PER_RECORD = 2, 6
REACH = 0.005  # Of the longer side: about half a small icon.
NEAR_THE_DIAGONAL = 0.04  # There a point and its mirror image say the same.
INK = 40  # Grey levels between neighbouring pixels.
SIGMAS = 3  # The doubt that the counts must pass, in a sign test.


def look_swapped(path: Path) -> str | None:
    """The evidence, if a sample of this file's points lands on more detail with x and y exchanged."""
    as_given = exchanged = 0
    for line in _spread(path):
        with suppress(ValueError):
            record = line.record()
            found = [target for target in targets(record) if abs(target.point.x - target.point.y) > NEAR_THE_DIAGONAL]
            for number in list(dict.fromkeys(target.image for target in found))[:IMAGES_PER_RECORD]:
                grey = np.asarray(read_pixels(path.parent / record.images[number]).convert("L"))
                for x, y in islice((t.point for t in found if t.image == number), TARGETS_PER_RECORD):
                    here, there = _has_ink(grey, Point(x, y)), _has_ink(grey, Point(y, x))
                    as_given, exchanged = as_given + (here > there), exchanged + (there > here)
    if exchanged - as_given < SIGMAS * math.sqrt(max(1, exchanged + as_given)):
        return None
    return (
        f"{exchanged} sampled points land on blank screen unless x and y are exchanged, and {as_given} only if they are"
    )


def _spread(path: Path) -> Iterator[Line]:
    end, size = 0, path.stat().st_size
    for place in range(PLACES):
        start = max(end, size * place // PLACES)
        # Unless it is known to start a line, the first one is only a line's end.
        if line := next(islice(read_lines(path, start), start != end, None), None):
            end = line.offset + len(line.content)
            yield line


def _has_ink(grey: np.ndarray, point: Point) -> bool:
    reach = max(4, round(REACH * max(grey.shape)))
    x, y = round(point.x * grey.shape[1]), round(point.y * grey.shape[0])
    patch = grey[max(0, y - reach) : y + reach, max(0, x - reach) : x + reach].astype(np.int16)
    return all(np.abs(np.diff(patch, axis=axis)).max(initial=0) > INK for axis in (0, 1))
