"""The screens within a stretch of narration."""

from collections.abc import Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from data_prep.video.reader import Video
from data_prep.video.scan import Scan

FOREGROUND, CHANGING_PIXELS, BURST_GAP = 200, 10_000, 2  # The paper's: a mask level, a pixel count, frames.
SHORTEST_STILL = 0.5  # Seconds. Nobody acts on a screen that is shown for less.


class Keyframe(NamedTuple):
    shown: float
    acted: float | None = None  # When the screen next changes.


def from_scan(scan: Scan, start: float, stop: float) -> Iterator[Keyframe]:
    """The first frame of each still interval that ends in the stretch: the screen before each of its actions.

    The interval that begins in it and runs on is the result, and would be labelled with the same step again.
    """
    changes = [change for change in scan.changes if not change.hover]
    for settled, change in zip([0.0, *(change.stop for change in changes)], changes, strict=False):
        if start <= change.start < stop and change.start - settled >= SHORTEST_STILL:
            yield Keyframe(settled, change.start)


def by_background_subtraction(video: Video, start: float, stop: float) -> Iterator[Keyframe]:
    """The paper's way: a new MOG2 for the stretch, on every frame at native size."""
    numbers = range(video.number_at(start), video.number_at(stop) + (stop >= video.duration))
    subtractor = cv2.createBackgroundSubtractorMOG2()
    masks = (subtractor.apply(np.asarray(video.image(frame))) for _, frame in video.decode(numbers))
    counts = [int(np.count_nonzero(mask > FOREGROUND)) for mask in masks]
    return (Keyframe(video.times[numbers[place]]) for place in still_starts(counts))


def still_starts(foreground_pixels: Iterable[int]) -> Iterator[int]:
    counts = list(foreground_pixels)
    changing = [place for place, count in enumerate(counts) if count > CHANGING_PIXELS]
    for before, after in pairwise([-1, *changing, len(counts)]):
        within_burst = before >= 0 and after < len(counts) and after - before <= BURST_GAP
        if after - before > 1 and not within_burst:
            yield before + 1
