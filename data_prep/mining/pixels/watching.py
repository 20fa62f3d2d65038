"""The one pass over a video: the scan's differences, the cursor's track, what slid, and what a move left behind."""

from bisect import bisect_right
from typing import NamedTuple

import cv2
import numpy as np

from data_prep.mining.pixels.shifts import Shift, find_shift
from data_prep.mining.pixels.tracking import Cursor, Tracker
from data_prep.records.geometry import Point, Size
from data_prep.video.differences import Difference, differences
from data_prep.video.events import is_major
from data_prep.video.places import distance
from data_prep.video.reader import SLACK, Video

# Shares of the diagonal.
STILL = 0.0025  # A cursor that moves less between two samples is at rest.
FOOTPRINT = 0.018
BAND = 0.007


class Frame(NamedTuple):
    difference: Difference
    cursor: Cursor | None
    shift: Shift | None
    trail: float  # Where a move ends: the share of its way that no longer looks as it did before.

    @property
    def time(self) -> float:
        return self.difference.time


class Watched(NamedTuple):
    size: Size
    duration: float
    frames: list[Frame]
    crowded: float  # The share of the frames with a cursor that show several.

    def cursor_at(self, seconds: float) -> Cursor | None:
        """None where no cursor is on the screen."""
        cursor = self.frames[max(bisect_right(self.frames, seconds + SLACK, key=lambda f: f.time) - 1, 0)].cursor
        return cursor if cursor and cursor.visible else None


def watch(video: Video) -> Watched:
    tracker, rows = Tracker(video.size), []
    before: np.ndarray | None = None
    rested: tuple[Point, np.ndarray] | None = None
    last: Point | None = None
    for difference, planes in differences(video):
        tracker.step(difference, planes.y)
        trail, point = 0.0, tracker.likeliest
        rested = None if is_major(difference.patches) else rested
        if point and last and distance(point, last, video.size) < STILL:
            trail = _trail(*rested, point, planes.y) if rested else 0.0
            rested = point, planes.y
        rows.append((difference, None if before is None else find_shift(before, planes.y, difference), trail))
        before, last = planes.y, point
    frames = [Frame(row[0], cursor, *row[1:]) for row, cursor in zip(rows, tracker.track(), strict=True)]
    crowded = sum(crowd > 1 for crowd in tracker.crowds) / max(len(tracker.crowds), 1)
    return Watched(video.size, video.duration, frames, crowded)


def _trail(origin: Point, before: np.ndarray, end: Point, after: np.ndarray) -> float:
    size = Size(*after.shape[::-1])
    if (length := distance(origin, end, size)) < 2.5 * FOOTPRINT:
        return 0.0
    band, changed = round(BAND * float(np.hypot(*size))), []
    for share in np.linspace(FOOTPRINT / length, 1 - FOOTPRINT / length, 12):
        x, y = (round((a + (b - a) * share) * (side - 1)) for a, b, side in zip(origin, end, size, strict=True))
        part = np.s_[max(y - band, 0) : y + band, x : x + 2]
        changed.append(cv2.norm(before[part], after[part], cv2.NORM_INF) > 24)
    return float(np.mean(changed))
