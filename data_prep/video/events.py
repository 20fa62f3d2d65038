"""Differences between frames, sorted into the cursor's moves and the screen's changes."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from data_prep.records.geometry import Box, Point, Size
from data_prep.video.differences import CURSOR_SIDE, Difference, Patch
from data_prep.video.places import around, distance, gap

# Seconds.
MOVE_PAUSE = 0.15  # A longer halt ends a move.
CREEPING = 0.15  # A move begins and ends too slowly to be followed.
CHANGE_PAUSE = 0.25  # A press, its release and the repaint are one change.
TYPING_PAUSE = 0.7
# Shares of the diagonal.
TOUCH = 0.003
CREEP = 0.0015  # A smaller step is no move.
KEYSTROKES = 0.012  # The longest step that typing makes between two samples.
LEAP = 0.35
# Shares of the screen.
ROW_HEIGHT = 0.1  # Highlighted rows, buttons and tooltips are lower than this.
MAJOR_INK = 0.004
MAJOR_AREA = 0.2
GRID = 48


class Move(NamedTuple):
    """The cursor travels. The places are those of its picture, a little off its tip."""

    start: float  # The first frame that shows it moved.
    stop: float
    origin: Point
    end: Point


class Change(NamedTuple):
    """The screen changes, from the first frame that shows it to the first that is settled."""

    start: float
    stop: float
    box: Box
    area: float  # The largest share of the screen that changed at once.
    major: bool  # More than a hover effect, a tooltip or a line of text could be.
    hover: bool  # Minor, and began as the cursor moved.


def without_overlays(samples: Sequence[Difference]) -> list[Difference]:
    """Leave out what never stops moving in one corner, such as the presenter's camera."""
    seconds: dict[int, np.ndarray] = {}
    for sample in samples:
        for patch in sample.patches:
            seconds.setdefault(int(sample.time), np.zeros((GRID, GRID), bool))[_cells(patch.box)] = True
    if len(seconds) < 10:
        return list(samples)
    busy = sum(seconds.values(), np.zeros((GRID, GRID))) > 0.85 * math.ceil(samples[-1].time)
    if not 0 < busy.mean() < 0.2:
        return list(samples)
    # A speaker's edges move less often than their face.
    busy = np.logical_or.reduce([np.roll(busy, (y, x), (0, 1)) for y in range(-2, 3) for x in range(-2, 3)])
    return [
        sample._replace(
            patches=[patch for patch in sample.patches if busy[_cells(patch.box)].mean() < 0.7],
            spots=[spot for spot in sample.spots if busy[_cells(spot)].mean() < 0.7],
        )
        for sample in samples
    ]


def _cells(box: Box) -> tuple[slice, slice]:
    left, top = min(int(box.x1 * GRID), GRID - 1), min(int(box.y1 * GRID), GRID - 1)
    return slice(top, max(math.ceil(box.y2 * GRID), top + 1)), slice(left, max(math.ceil(box.x2 * GRID), left + 1))


def is_major(patches: Sequence[Patch]) -> bool:
    tall = [patch for patch in patches if patch.box.y2 - patch.box.y1 > ROW_HEIGHT]
    return (
        sum(patch.ink for patch in tall) > MAJOR_INK
        or sum(patch.area for patch in patches) > MAJOR_AREA
        or (len(patches) > 7 and sum(patch.ink for patch in patches) > 2 * MAJOR_INK)
    )


def find_moves(samples: Sequence[Difference], size: Size) -> list[Move]:
    """A moving cursor is a chain of spots: it leaves the place where it last appeared, and appears further on."""
    moves: list[Move] = []
    chain: list[tuple[float, Box]] = []
    origin = Point(0, 0)
    for place, sample in enumerate(samples):
        if chain and sample.time - chain[-1][0] > MOVE_PAUSE:
            moves += _as_move(chain, origin, size)
            chain = []
        if not sample.spots or len(sample.spots) > 8:
            continue
        soon = (later.patches for later in samples[place + 1 : place + 3] if later.time - sample.time < MOVE_PAUSE)
        following = next(filter(None, soon), [])  # A recorder that falls behind repeats frames.
        # Where it arrived, it must leave again in the next frame, unless it stops.
        leaving = [spot for spot in sample.spots if any(gap(spot, patch.box, size) < TOUCH for patch in following)]
        if not chain:
            if (leaving or len(sample.spots) == 2) and not is_major(sample.patches):
                known = moves[-1].end if moves else Point(0.5, 0.5)
                by_distance = sorted(sample.spots, key=lambda spot: gap(spot, known, size))
                left = [spot for spot in by_distance if spot not in leaving] or by_distance
                chain, origin = [(sample.time, (leaving or by_distance)[-1])], left[0].centre
            continue
        last = chain[-1][1]
        if not any(gap(patch.box, last, size) < TOUCH for patch in sample.patches):
            continue
        away = [spot for spot in sample.spots if gap(spot, last, size) < LEAP and not _overlap(spot, last)]
        going = len(chain) > 1 and distance(chain[-2][1].centre, last.centre, size) > KEYSTROKES / 2
        onward = [spot for spot in away if spot in leaving] or (away if going else [])
        spot = min(onward or sample.spots, key=lambda spot: distance(spot.centre, last.centre, size))
        if (onward or gap(spot, last, size) <= TOUCH) and distance(spot.centre, last.centre, size) > CREEP:
            chain.append((sample.time, spot))
    return moves + _as_move(chain, origin, size)


def _overlap(a: Box, b: Box) -> bool:
    shared = max(min(a.x2, b.x2) - max(a.x1, b.x1), 0) * max(min(a.y2, b.y2) - max(a.y1, b.y1), 0)
    return shared > 0.2 * min(a.area, b.area)


def _as_move(chain: list[tuple[float, Box]], origin: Point, size: Size) -> list[Move]:
    """Typing makes a chain too, but a slow one that runs along a line to the right."""
    if len(chain) < 2:
        return []
    path = [origin, *(spot.centre for _, spot in chain)]
    steps = [distance(a, b, size) for a, b in pairwise(path)]
    off_line = distance(origin, Point(min(origin.x, path[-1].x), path[-1].y), size)
    reach = max(distance(path[1], point, size) for point in path[2:])
    spins = reach < 2 * KEYSTROKES and sum(steps[1:]) > 1.8 * reach  # A busy sign turns on the spot.
    travels = (max(steps) > KEYSTROKES or off_line > KEYSTROKES * 0.6) and not spins
    return [Move(chain[0][0], chain[-1][0], origin, path[-1])] if travels else []


def find_changes(samples: Sequence[Difference], moves: Sequence[Move], size: Size) -> list[Change]:
    changes: list[Change] = []
    upcoming = 0
    for sample in samples:
        while upcoming < len(moves) and moves[upcoming].stop < sample.time - CREEPING:
            upcoming += 1
        patches, moving = sample.patches, False
        major = is_major(patches)
        for move in [] if major else moves[upcoming : upcoming + 2]:
            if move.start <= sample.time <= move.stop:
                patches, moving = [patch for patch in patches if not _could_be_cursor(patch, size)], True
            elif move.start - sample.time < CREEPING:
                place = move.origin if sample.time < move.start else move.end
                patches = [p for p in patches if not (_could_be_cursor(p, size) and gap(p.box, place, size) < TOUCH)]
        if not patches:
            continue
        box, area = around(patch.box for patch in patches), sum(patch.area for patch in patches)
        new = Change(sample.time, sample.time, box, area, major, hover=moving and not major)
        if changes and _continues(changes[-1], new, size):
            old = changes.pop()
            new = Change(
                old.start, new.stop, around([old.box, box]), max(old.area, area), old.major or major, old.hover
            )
        changes.append(new)
    return changes


def _could_be_cursor(patch: Patch, size: Size) -> bool:
    return patch.ink > patch.area / 2 and is_small(patch.box, size)


def is_small(box: Box, size: Size) -> bool:
    longest = max((box.x2 - box.x1) * size.width, (box.y2 - box.y1) * size.height)
    return longest < 1.2 * CURSOR_SIDE * math.hypot(*size)


def _continues(old: Change, new: Change, size: Size) -> bool:
    pause = new.start - old.stop
    if old.hover:  # It may fade in for a moment after the cursor stops.
        return not new.major and pause < (CHANGE_PAUSE if new.hover else 0.1) and new.area < 1.5 * old.area
    if new.hover:
        return False
    keystroke = is_small(new.box, size) and old.area < 0.002 and gap(old.box, new.box, size) < KEYSTROKES
    return pause < (TYPING_PAUSE if keystroke else CHANGE_PAUSE)
