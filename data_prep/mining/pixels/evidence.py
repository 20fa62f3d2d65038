"""What the rules reason about: where the cursor rests, and what changes apart from the cursor."""

import math
from typing import NamedTuple

from data_prep.mining.pixels.tracking import Cursor
from data_prep.mining.pixels.watching import STILL, Watched
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point, Size
from data_prep.video.differences import Patch
from data_prep.video.events import is_major, without_overlays
from data_prep.video.places import around, distance, gap

# Seconds.
SHORTEST_REST = 0.1
SLIP = 0.25
# Shares of the diagonal.
DRIFT = 0.006
BODY = 0.034  # The most that a cursor's picture reaches from its tip, with the scan's cells around it.
SPECK = 0.00015  # Of the screen.


class Guess(NamedTuple):
    start: float
    stop: float
    action: Action | None  # None where something was done that cannot be named.
    confidence: float
    region: Box | None = None  # Of typed text.


class Rest(NamedTuple):
    start: float
    stop: float  # The first frame that shows the cursor elsewhere.
    point: Point
    shape: str
    trail: float


class Response(NamedTuple):
    """What changed in one frame, apart from the cursor's own picture."""

    time: float
    patches: list[Patch]
    major: bool

    @property
    def box(self) -> Box:
        return around(patch.box for patch in self.patches)

    def gap(self, point: Point, size: Size) -> float:
        return min(gap(patch.box, point, size) for patch in self.patches)


def find_rests(watched: Watched) -> list[Rest]:
    rests: list[Rest] = []
    stops = [*(frame.time for frame in watched.frames[1:]), watched.duration]
    for frame, stop in zip(watched.frames, stops, strict=True):
        if not (cursor := frame.cursor):
            continue
        last = rests[-1] if rests else None
        # A hand at rest still creeps; but a slow arrival is not yet the rest.
        reach = DRIFT if last and last.stop - last.start > 2 * SHORTEST_REST else STILL
        if last and distance(last.point, cursor.point, watched.size) < reach:
            rests[-1] = last._replace(stop=stop, shape=cursor.shape, trail=max(last.trail, frame.trail))
        else:
            rests.append(Rest(frame.time, stop, cursor.point, cursor.shape, frame.trail))
    kept: list[Rest] = []
    for rest in (rest for rest in rests if rest.stop - rest.start > SHORTEST_REST):
        # The tracker may slip to something else for a moment, when the screen changes under the cursor.
        for back in range(1, min(len(kept), 2) + 1):
            if rest.start - kept[-back].stop < SLIP and distance(kept[-back].point, rest.point, watched.size) < STILL:
                rest = kept[-back]._replace(stop=rest.stop)
                del kept[-back:]
                break
        kept.append(rest)
    return kept


def find_responses(watched: Watched, wary: bool = True) -> list[Response]:
    """Unless `wary`, specks and carets count too, and so does what could be a resting cursor trembling."""
    responses, before = [], None
    samples = without_overlays([frame.difference for frame in watched.frames])
    for frame, sample in zip(watched.frames, samples, strict=True):
        patches = [patch for patch in sample.patches if patch.area > SPECK or not wary]
        if not wary and len(sample.strokes) <= 2:  # More are a codec's flicker.
            patches += [Patch(box, 0.0, box.area) for box in sample.strokes]
        trembles = wary and not _shows_above(frame.cursor, sample.spots, watched.size)
        if trembles or _differs(before, frame.cursor, watched.size):
            bodies = [_body(cursor.point, watched.size) for cursor in (before, frame.cursor) if cursor]
            if len(bodies) == 2 and gap(bodies[0], bodies[1], watched.size) == 0:
                bodies = [around(bodies)]
            patches = [patch for patch in patches if not any(_holds(body, patch.box) for body in bodies)]
        if patches:
            responses.append(Response(sample.time, patches, is_major(patches)))
        before = frame.cursor
    return responses


def _differs(a: Cursor | None, b: Cursor | None, size: Size) -> bool:
    return a is not b and (not a or not b or a[1:] != b[1:] or distance(a.point, b.point, size) > STILL / 4)


def _shows_above(cursor: Cursor | None, spots: list[Box], size: Size) -> bool:
    """An arrow or a hand hangs below its tip, so a change that reaches above the tip is not its own trembling."""
    if not cursor or cursor.shape not in ("arrow", "hand"):
        return False
    top = cursor.point.y - STILL * math.hypot(*size) / size.height
    return any(spot.y1 < top and gap(spot, cursor.point, size) < BODY / 2 for spot in spots)


def _body(tip: Point, size: Size) -> Box:
    across, down = (BODY * math.hypot(*size) / side for side in size)
    return Box(tip.x - 0.6 * across, tip.y - 0.6 * down, tip.x + across, tip.y + down)


def _holds(outer: Box, inner: Box) -> bool:
    return outer.contains(Point(inner.x1, inner.y1)) and outer.contains(Point(inner.x2, inner.y2))


def extent(box: Box, size: Size) -> tuple[float, float]:
    """Width and height, as shares of the diagonal."""
    diagonal = math.hypot(*size)
    return (box.x2 - box.x1) * size.width / diagonal, (box.y2 - box.y1) * size.height / diagonal
