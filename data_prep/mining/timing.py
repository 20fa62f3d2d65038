"""From the rough times that models give to the moment of each action, and the frame to store for it."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from data_prep.mining.video.clips import Timeline
from data_prep.mining.video.scan import Scan
from data_prep.records.geometry import Point

PASSIVE = ("wait", "finish")  # They cause no change to snap to.
LASTING = ("type", "scroll", "drag", "pinch", "multi_touch")
SETTLING = 1.0  # Seconds that the screen is given to answer the last action before a passive one.


class Moment(NamedTuple):
    time: float
    previous: float = 0.0  # The times of the actions around it.
    following: float = math.inf
    after: float | None = None  # When the previous action ended, if that is known.


def moments(scan: Scan, types: Sequence[str], times: Sequence[float], shown: Timeline | None = None) -> list[Moment]:
    """`shown` is what the model watched: an error of a second on its clock can reach across a cut."""
    active = sorted((place for place, type in enumerate(types) if type not in PASSIVE), key=times.__getitem__)
    snapped = dict(zip(active, _snap(scan, [times[place] for place in active], shown), strict=True))
    found = {}
    for before, place, following in zip([None, *active], active, [*active[1:], None], strict=False):
        previous = 0.0 if before is None else snapped[before]
        after = None if before is None or types[before] in LASTING else previous
        found[place] = Moment(snapped[place], previous, math.inf if following is None else snapped[following], after)
    last = Moment(-SETTLING, following=min(snapped.values(), default=math.inf))
    for place, claimed in enumerate(times):
        last = found[place] = found.get(place) or _settled(scan, claimed, last)
    return [found[place] for place in range(len(types))]


def _snap(scan: Scan, times: Sequence[float], shown: Timeline | None) -> list[float]:
    if shown is None:
        return scan.snap_all(times)
    clock = shown.to_clip
    changes = [change._replace(start=clock(change.start), stop=clock(change.stop)) for change in scan.changes]
    moves = [move._replace(start=clock(move.start), stop=clock(move.stop)) for move in scan.moves]
    joined = scan.model_copy(update={"changes": changes, "moves": moves, "duration": shown.duration})
    return [round(shown.to_source(time), 6) for time in joined.snap_all([clock(time) for time in times])]


def _settled(scan: Scan, claimed: float, last: Moment) -> Moment:
    """A time at which the last action's result is on the screen, and the next one's is not."""
    time = max(claimed, last.time + SETTLING)
    for change in scan.changes:
        if change.start - SETTLING / 2 <= time <= change.stop + SETTLING / 2 and change.start < last.following:
            time = change.stop + SETTLING / 2
    return Moment(min(time, last.following, scan.duration), max(last.time, 0), last.following)


def screenshot_time(scan: Scan, moment: Moment, point: Point | None) -> float:
    chosen = scan.screenshot_time(moment.time, point, moment.after)
    return chosen if chosen >= moment.previous else scan.frame_before(moment.time)


def changed_between(scan: Scan, a: float, b: float) -> bool:
    """Whether things may have moved between two frames. What lights up under the cursor moves nothing."""
    first, last = sorted((a, b))
    return any(not change.hover and change.stop > first + 0.01 and change.start <= last for change in scan.changes)
