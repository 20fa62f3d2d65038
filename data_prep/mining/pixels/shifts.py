"""Whether part of the screen slid up or down between two frames, as it does when scrolled."""

from typing import NamedTuple

import cv2
import numpy as np

from data_prep.records.geometry import Box
from data_prep.video.differences import Difference
from data_prep.video.places import around

LEAST_HEIGHT = 0.15  # Of the screen.
COLUMNS = 96
LEAST_ROWS = 12
EXPLAINED = 0.6


class Shift(NamedTuple):
    distance: float  # A share of the screen's height; positive when the content rises, revealing what is below.
    box: Box


def find_shift(before: np.ndarray, after: np.ndarray, difference: Difference) -> Shift | None:
    inked = [patch for patch in difference.patches if patch.ink]
    if sum(patch.ink for patch in inked) < 0.004:
        return None
    box, (height, width) = around(patch.box for patch in inked), after.shape
    if box.y2 - box.y1 < LEAST_HEIGHT:
        return None
    part = np.s_[round(box.y1 * height) : round(box.y2 * height), round(box.x1 * width) : round(box.x2 * width)]
    old, new = (_edges(frame[part]) for frame in (before, after))
    moved = np.abs(old - new) > 4
    old, new = old * moved, new * moved  # Headers and side bars stay, and would vote for no shift.
    rows = len(new)
    # Correlate every row with every other; the sums along the diagonals score each shift.
    products = old @ new.T
    index = (np.arange(rows)[:, None] - np.arange(rows) + rows - 1).ravel()
    scores = np.bincount(index, products.ravel())
    shifts = np.arange(1 - rows, rows)
    energy = [np.concatenate([[0], np.cumsum((frame**2).sum(1))]) for frame in (old, new)]
    up, down = np.maximum(shifts, 0), np.maximum(-shifts, 0)
    shared = (energy[0][rows - down] - energy[0][up]) + (energy[1][rows - up] - energy[1][down])
    enough = (shared > 0.35 * (energy[0][-1] + energy[1][-1])) & (rows - np.abs(shifts) > LEAST_ROWS) & (shifts != 0)
    likeness = np.where(enough, 2 * scores / np.maximum(shared, 1), 0)
    best = int(likeness.argmax())
    return Shift(float(shifts[best]) / height, box) if likeness[best] > EXPLAINED else None


def _edges(part: np.ndarray) -> np.ndarray:
    """How much each row's stretches vary sideways. Rules and flat panels, which fit any shift, give nothing."""
    edges = cv2.absdiff(part[:, 1:], part[:, :-1])
    narrow = cv2.resize(edges, (min(COLUMNS, edges.shape[1]), len(edges)), interpolation=cv2.INTER_AREA)
    return cv2.Sobel(narrow, cv2.CV_32F, 1, 0, ksize=1)
