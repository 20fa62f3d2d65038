"""Follow the cursor through a video.

The finder looks only where something changed. Its sightings are joined by a beam search, whose main evidence is
that a cursor cannot leave a place unless the pixels there change.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np

from data_prep.mining.pixels.finder import Finder, Sighting
from data_prep.records.geometry import Point, Size
from data_prep.video.differences import Difference
from data_prep.video.events import is_major

Window = tuple[int, int, int, int]

LARGEST_DIAGONAL = 2300  # Larger videos are of dense screens, and are shrunk to give cursors their usual size.
BEAM, MOST_SPOTS = 6, 6
RESTLESS = 8  # After this many frames that change all over, searching widely would be slow and find little.
# Pixels.
MARGIN, WIDE_MARGIN = 24, 150
# Scores, on the finder's scale of 0 to 1.
DOUBT = 0.3  # A sighting below this counts against its path.
CONVINCING = 0.4
VANISHING, APPEARING, TELEPORTING, PER_DIAGONAL = 0.35, 0.25, 1.5, 0.6
HOPELESS = 3.0


class Cursor(NamedTuple):
    point: Point  # Its tip; while it is hidden, where it was last seen.
    shape: str
    visible: bool


@dataclass(frozen=True, slots=True, eq=False)
class _Path:
    score: float
    seen: Sighting | None
    visible: bool = False
    since: int = 0  # The sample from which this holds.
    before: "_Path | None" = None


class Tracker:
    def __init__(self, size: Size) -> None:
        self.shrink = math.ceil(math.hypot(*size) / LARGEST_DIAGONAL)
        self.size = Size(size.width // self.shrink, size.height // self.shrink)
        self.finder, self.paths = Finder(), [_Path(0.0, None)]
        self.frame: np.ndarray | None = None
        self.count = self.restless = 0
        self.crowds: list[int] = []  # How many cursors were seen, in each frame that showed any.

    def step(self, difference: Difference, luma: np.ndarray) -> None:
        if self.shrink > 1:
            luma = cv2.resize(luma, self.size, interpolation=cv2.INTER_AREA)
        before, self.frame = self.frame, luma
        if before is None:
            self._advance(self._look(luma, luma, [(0, 0, *self.size)]), [False], first=True)
        else:
            self.restless = self.restless + 1 if is_major(difference.patches) else 0
            disturbed = [path.visible and _disturbed(before, luma, path.seen) for path in self.paths]
            if difference.patches or any(disturbed):
                self._advance(self._search(before, luma, difference, disturbed), disturbed)
        self.count += 1

    @property
    def likeliest(self) -> Point | None:
        """Where the cursor is, as far as the frames so far tell."""
        return self._point(self.paths[0].seen) if self.paths[0].seen else None

    def _point(self, seen: Sighting) -> Point:
        return Point(min(max(seen.x / self.size.width, 0.0), 1.0), min(max(seen.y / self.size.height, 0.0), 1.0))

    def track(self) -> list[Cursor | None]:
        """One for each sample; None until the cursor is first seen."""
        cursors: list[Cursor | None] = [None] * self.count
        path, stop = self.paths[0], self.count
        while path.seen and (before := path.before):
            cursor = Cursor(self._point(path.seen), path.seen.shape, path.visible)
            lost_on_its_way = not path.visible and path.since - before.since <= 2
            if lost_on_its_way and stop < self.count and (found := cursors[stop]):
                cursor = found._replace(visible=False)  # It rested, unseen, where its next move begins.
            cursors[path.since : stop] = [cursor] * (stop - path.since)
            path, stop = before, path.since
        return cursors

    def _search(
        self, before: np.ndarray, after: np.ndarray, difference: Difference, disturbed: list[bool]
    ) -> list[Sighting]:
        width, height = self.size
        best = self.paths[0].seen or Sighting(width / 2, height / 2, 0, "")
        spots = [(s.x1 * width, s.y1 * height, s.x2 * width, s.y2 * height) for s in difference.spots]
        spots.sort(key=lambda spot: math.hypot(spot[0] - best.x, spot[1] - best.y))
        thorough = self.restless < RESTLESS
        windows = [_padded(spot, MARGIN) for spot in spots[: MOST_SPOTS if thorough else 1]]
        places = [path.seen for path, moved in zip(self.paths, disturbed, strict=True) if moved and path.seen]
        windows += [
            _padded((seen.x - 8, seen.y - 8, seen.x + 20, seen.y + 24), MARGIN)
            for seen in places[: 3 if thorough else 1]
        ]
        found = self._look(before, after, windows)
        if thorough and (disturbed[0] or not self.paths[0].visible) and all(seen.score < CONVINCING for seen in found):
            # It may have landed inside a larger change, such as a highlighted row.
            reach = _padded((best.x, best.y, best.x, best.y), WIDE_MARGIN)
            boxes = [patch.box for patch in difference.patches if patch.ink]
            padded = (_padded((b.x1 * width, b.y1 * height, b.x2 * width, b.y2 * height), MARGIN) for b in boxes)
            wider = [(*map(max, box[:2], reach[:2]), *map(min, box[2:], reach[2:])) for box in padded]
            wider = [box for box in wider if box[2] - box[0] > 3 * MARGIN or box[3] - box[1] > 3 * MARGIN]
            found += self._look(before, after, wider)  # type: ignore[arg-type]
        if crowd := sum(seen.score > 0.6 for seen in found):
            self.crowds.append(crowd)
        return found

    def _look(self, before: np.ndarray, after: np.ndarray, windows: Iterable[Window]) -> list[Sighting]:
        found = []
        for left, top, right, bottom in _merged(windows):
            left, top = max(left, 0), max(top, 0)
            part = np.s_[top : max(bottom, 0), left : max(right, 0)]
            if min(after[part].shape) >= 16:
                sightings = self.finder.find(before[part], after[part])
                found += [seen._replace(x=seen.x + left, y=seen.y + top) for seen in sightings]
        return found

    def _advance(self, sightings: list[Sighting], disturbed: list[bool], first: bool = False) -> None:
        paths = [
            _Path(path.score - VANISHING, path.seen, False, self.count, path) if moved else path
            for path, moved in zip(self.paths, disturbed, strict=True)
        ]
        for seen in sorted(sightings, key=lambda seen: -seen.score)[:BEAM]:
            reached = [
                path.score - self._cost(path, moved, seen) for path, moved in zip(self.paths, disturbed, strict=True)
            ]
            origin = self.paths[int(np.argmax(reached))]
            stayed = origin.visible and origin.seen and math.dist(origin.seen[:2], seen[:2]) < 3
            # Seeing it again where it stood proves little: an icon under a changing page would do the same.
            gain = (seen.score - DOUBT) * (0.3 if stayed and not first else 1.0)
            paths.append(_Path(max(reached) + gain, seen, True, self.count, origin))
        paths.sort(key=lambda path: -path.score)
        self.paths = []
        for path in paths:
            if path.score > paths[0].score - HOPELESS and not any(_alike(path, kept) for kept in self.paths):
                self.paths.append(path)
        del self.paths[BEAM:]

    def _cost(self, path: _Path, disturbed: bool, seen: Sighting) -> float:
        if path.seen is None:
            return APPEARING
        apart = math.dist(path.seen[:2], seen[:2]) / math.hypot(*self.size)
        if not path.visible:
            return APPEARING + 2 * PER_DIAGONAL * apart
        return PER_DIAGONAL * apart + (0.0 if disturbed else TELEPORTING)


def _alike(a: _Path, b: _Path) -> bool:
    return a.visible == b.visible and (
        not a.visible or bool(a.seen and b.seen and math.dist(a.seen[:2], b.seen[:2]) < 5)
    )


def _disturbed(before: np.ndarray, after: np.ndarray, seen: Sighting | None) -> bool:
    assert seen is not None
    x, y = round(seen.x), round(seen.y)
    part = np.s_[max(y - 6, 0) : max(y + 14, 1), max(x - 5, 0) : max(x + 9, 1)]
    return bool(after[part].size and np.count_nonzero(cv2.absdiff(before[part], after[part]) > 45) >= 5)


def _padded(box: tuple[float, float, float, float], margin: int) -> Window:
    return round(box[0]) - margin, round(box[1]) - margin, round(box[2]) + margin, round(box[3]) + margin


def _merged(windows: Iterable[Window]) -> list[Window]:
    """Overlapping windows become one, so that no cursor is seen twice or cut in two."""
    merged: list[Window] = []
    for box in windows:
        while other := next(
            (o for o in merged if o[0] < box[2] and box[0] < o[2] and o[1] < box[3] and box[1] < o[3]), None
        ):
            merged.remove(other)
            box = min(box[0], other[0]), min(box[1], other[1]), max(box[2], other[2]), max(box[3], other[3])
        merged.append(box)
    return merged
