"""What the phone benchmarks' rules have in common."""

import math
from collections.abc import Iterable

from data_prep.records.actions import Action
from data_prep.records.calls import gesture
from data_prep.records.geometry import Box, Point

TAP_RADIUS = 0.14  # Plain distance from 0 to 1, whatever the screen's shape.


def as_touch(answer: Action | None) -> Action | None:
    """These benchmarks have no drag: it is a tap if it is short, and otherwise a scroll."""
    return gesture(answer.point, answer.end) if answer and answer.point and answer.end else answer


def grown(box: Box, added: float) -> Box:
    """`added` is a share of each side. The corner stops at 0 without the size shrinking, as in the official code."""
    width, height = box.x2 - box.x1, box.y2 - box.y1
    left, top = max(0, box.x1 - added / 2 * width), max(0, box.y1 - added / 2 * height)
    return Box(left, top, left + min(1, width * (1 + added)), top + min(1, height * (1 + added)))


def taps_match(truth: Point, answer: Point, boxes: Iterable[Box], added: float) -> bool:
    around = (grown(box, added) for box in boxes)
    return math.dist(truth, answer) <= TAP_RADIUS or any(box.contains(truth) and box.contains(answer) for box in around)


def texts_overlap(truth: Action, answer: Action) -> bool:
    """Either holds the other, so an empty answer passes."""
    a, b = ((action.text or "").lower().strip() for action in (truth, answer))
    return a in b or b in a


def kind(action: Action) -> str:
    """Each button is a type of its own."""
    return "+".join(action.keys) if action.keys else action.type
