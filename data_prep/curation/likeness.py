"""When two screenshots show the same screen, however they were scaled or compressed.

A thumbnail is the mean grey of each cell of a grid. Bit hashes such as dHash do not suit screens: their flat areas turn
compression noise into bits.
"""

import hashlib
import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from data_prep.records.geometry import Size
from data_prep.records.images import read_pixels
from data_prep.records.schema import Record

SIDE = 32
CELLS = SIDE * SIDE
NOISE = 6  # Grey levels of a cell. One word of a 1080p screen moves its cell by about 20.
BENCHMARK_CELLS = 4  # May differ in a benchmark's screen: a cursor and a clock.
FAR_APART = 8  # Root mean square over all cells, which that many changed cells stay below.
_NOT_LABELS = {"id", "source", "app", "image", "images", "time"}


def thumbnail(path: Path) -> np.ndarray:
    grey = read_pixels(path, at_least=Size(16 * SIDE, 16 * SIDE)).convert("L")
    return np.asarray(grey.resize((SIDE, SIDE), Image.Resampling.BILINEAR)).ravel()


def changed_cells(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return (np.abs(a.astype(np.int16) - b) > NOISE).sum(-1)


def label_digest(record: Record) -> str:
    """Of all that a record teaches but its pixels, with coordinates to three places."""

    def labels(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: labels(inner) for key, inner in value.items() if key not in _NOT_LABELS}
        if isinstance(value, list):
            return list(map(labels, value))
        return round(value, 3) if isinstance(value, float) else value

    text = json.dumps(labels(record.model_dump(mode="json", exclude_none=True)))
    return hashlib.sha256(text.encode()).hexdigest()[:32]


class Benchmark:
    def __init__(self, names: Sequence[str], thumbnails: np.ndarray) -> None:
        self._names, self._thumbnails = names, thumbnails.reshape(-1, CELLS)
        self._centred = self._thumbnails.astype(np.float32) - 128
        self._squares = np.square(self._centred).sum(1)

    def match(self, thumbnails: np.ndarray) -> list[str | None]:
        """For each, the name of a benchmark screen that it shows. One matrix product rules out nearly all pairs."""
        found: list[str | None] = [None] * len(thumbnails)
        for start in range(0, len(thumbnails), 256):
            some = thumbnails[start : start + 256].astype(np.float32) - 128
            distances = np.square(some).sum(1)[:, None] + self._squares - 2 * some @ self._centred.T
            close = distances <= CELLS * FAR_APART**2
            for row in np.flatnonzero(close.any(1)):
                near = np.flatnonzero(close[row])
                same = near[changed_cells(self._thumbnails[near], thumbnails[start + row]) <= BENCHMARK_CELLS]
                found[start + row] = self._names[same[0]] if len(same) else None
        return found
