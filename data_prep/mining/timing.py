"""From the rough times that models give to the moment of each action, and the frame to store for it."""

import math
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from itertools import accumulate
from typing import NamedTuple

from data_prep.records.geometry import Point
from data_prep.video.clips import Timeline
from data_prep.video.events import CREEPING
from data_prep.video.places import distance, gap
from data_prep.video.reader import SLACK
from data_prep.video.scan import HESITATION, NEAR, REACH, RESPONSE, Scan

PASSIVE = ("wait", "finish")  # They cause no change to snap to.
LASTING = ("type", "scroll", "drag", "pinch", "multi_touch")
SETTLING = 1.0  # Seconds that the screen is given to answer the last action before a passive one.


class Moment(NamedTuple):
    time: float
    previous: float = 0.0  # The times of the actions around it.
    following: float = math.inf
    after: float | None = None  # When the previous action ended, if that is known.


def moments(
    scan: Scan,
    types: Sequence[str],
    times: Sequence[float],
    points: Sequence[Point | None] = (),
    shown: Timeline | None = None,
) -> list[Moment]:
    """`shown` is what the model watched: an error of a second on its clock can reach across a cut."""
    shown = shown or Timeline(((0, scan.duration),))
    active = sorted((place for place, type in enumerate(types) if type not in PASSIVE), key=times.__getitem__)
    aims = [points[place] if points and types[place] != "scroll" else None for place in active]
    on_its_clock = _snap(_joined(scan, shown), [shown.to_clip(times[place]) for place in active], aims)
    snapped = {place: round(shown.to_source(time), 6) for place, time in zip(active, on_its_clock, strict=True)}
    found = {}
    for before, place, following in zip([None, *active], active, [*active[1:], None], strict=False):
        previous = 0.0 if before is None else snapped[before]
        after = None if before is None or types[before] in LASTING else previous
        found[place] = Moment(snapped[place], previous, math.inf if following is None else snapped[following], after)
    last = Moment(-SETTLING, following=min(snapped.values(), default=math.inf))
    for place, claimed in enumerate(times):
        last = found[place] = found.get(place) or _settled(scan, claimed, last)
    return [found[place] for place in range(len(types))]


def _joined(scan: Scan, shown: Timeline) -> Scan:
    clock = shown.to_clip
    changes = [change._replace(start=clock(change.start), stop=clock(change.stop)) for change in scan.changes]
    moves = [move._replace(start=clock(move.start), stop=clock(move.stop)) for move in scan.moves]
    return scan.model_copy(update={"changes": changes, "moves": moves, "duration": shown.duration})


def _snap(scan: Scan, times: Sequence[float], points: Sequence[Point | None]) -> list[float]:
    """An action whose point is known happened while the cursor rested there. The others share what is left."""
    pinned, last = dict[int, float](), -math.inf
    for place, (time, point) in enumerate(zip(times, points, strict=True)):
        if point and (pin := _while_resting(scan, time, point, last)) is not None:
            last = pinned[place] = pin
    pins = sorted(pinned.values())

    def unclaimed(start: float, stop: float) -> bool:
        return bisect_left(pins, start) == bisect_right(pins, stop)

    changes = [change for change in scan.changes if unclaimed(change.start - RESPONSE, change.start)]
    moves = [move for move in scan.moves if unclaimed(move.stop - CREEPING, move.stop + REACH)]
    rest = scan.model_copy(update={"changes": changes, "moves": moves})
    others = iter(rest.snap_all([time for place, time in enumerate(times) if place not in pinned]))
    snapped = [pinned[place] if place in pinned else next(others) for place in range(len(times))]
    ceiling = math.inf
    for place in reversed(range(len(times))):
        snapped[place] = min(snapped[place], ceiling)
        ceiling = pinned.get(place, ceiling)
    return list(accumulate(snapped, max))


def _while_resting(scan: Scan, claimed: float, point: Point, last: float) -> float | None:
    """The first answer of the screen while the cursor is at the point, or failing that the cursor's arrival."""
    earliest, latest, arrivals = max(claimed - REACH, last + RESPONSE), claimed + REACH, []
    for place in range(max(bisect_left(scan.moves, earliest, key=lambda move: move.start) - 1, 0), len(scan.moves)):
        if (move := scan.moves[place]).stop > latest:
            break
        if distance(move.end, point, scan.size) > NEAR:
            continue
        leaves = scan.moves[place + 1].start if place + 1 < len(scan.moves) else math.inf
        start, stop = max(earliest, move.stop - CREEPING), min(latest, leaves + CREEPING)
        for change in scan.changes[bisect_left(scan.changes, start, key=lambda change: change.start) :]:
            if change.start > stop:
                break
            if not change.hover:
                return change.start
        if earliest <= move.stop + CREEPING:
            arrivals.append(move.stop + CREEPING)
    return min(arrivals, default=None)


def _settled(scan: Scan, claimed: float, last: Moment) -> Moment:
    """A time at which the last action's result is on the screen, and the next one's is not."""
    time = max(claimed, last.time + SETTLING)
    for change in scan.changes:
        if change.start - SETTLING / 2 <= time <= change.stop + SETTLING / 2 and change.start < last.following:
            time = change.stop + SETTLING / 2
    return Moment(min(time, last.following, scan.duration), max(last.time, 0), last.following)


def screenshot_time(scan: Scan, moment: Moment, point: Point | None) -> float:
    chosen = scan.screenshot_time(moment.time, point, moment.after)
    if chosen < moment.previous:
        chosen = scan.frame_before(moment.time)
    if point:
        chosen = min(chosen, _before_the_stir(scan, moment, point))
    # The input came some while before the screen's answer, so of one still screen an earlier frame is the safer.
    place = bisect_right(scan.changes, chosen, key=lambda change: change.start)
    settled = scan.changes[place - 1].stop if place else 0.0
    return min(chosen, max(moment.time - RESPONSE, settled, moment.previous))


def _before_the_stir(scan: Scan, moment: Moment, point: Point) -> float:
    """The last frame before small changes at the target that lead up to the action.

    Mostly they are the cursor's arrival, where it changes shape or lights things up, and the scan lost it. If one is
    the target appearing, `changed_between` says so, and the caller must check this frame or do without it.
    """
    first = bisect_left(scan.changes, moment.previous, key=lambda change: change.stop)
    changes = scan.changes[first : bisect_left(scan.changes, moment.time - SLACK, key=lambda change: change.start)]
    needed = [c for c in changes if c.major or (c.start <= moment.previous + RESPONSE and not c.hover)]
    floor = max([moment.previous, *(change.stop for change in needed)])
    small = [change for change in changes if change.start > floor]
    near = [c.start for c in small if c.stop > moment.time - REACH and gap(c.box, point, scan.size) < NEAR]
    if not near:
        return math.inf
    start, moves = near[0], [move for move in scan.moves if floor < move.stop < moment.time]
    for began, ended in sorted([(c.start, c.stop) for c in small] + [(m.start, m.stop) for m in moves], reverse=True):
        if began < start <= ended + HESITATION:
            start = began
    return max(scan.frame_before(start), floor)


def changed_between(scan: Scan, a: float, b: float, point: Point | None) -> bool:
    """Whether what is at the point may differ between two frames. What lights up under the cursor is the same thing."""
    first, last = sorted((a, b))
    return any(
        change.major or point is None or gap(change.box, point, scan.size) < NEAR
        for change in scan.changes
        if not change.hover and change.stop > first + 0.01 and change.start <= last
    )
