"""Where each sampled frame differs from the one before, with the codec's noise left out.

Frames are compared at about 640 x 360 whatever their size, so every threshold scales with the resolution.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from data_prep.records.geometry import Box, Size
from data_prep.video.reader import Planes, Video

RATE = 15  # Samples a second, at most.
WORKING_DIAGONAL = 734
CELL = 4  # Working pixels a side.
# Levels of 255. Noise is strong in single pixels but averages out, so a cell's mean may move far less than a pixel.
FAINT, INK, SHADE = 6, 36, 6
KEY_FRAME_DOUBT = 1.8
CURSOR_SIDE = 0.05  # Of the diagonal: a large cursor and a short step.
MAX_PATCHES = 48
_SQUARE = np.ones((2, 2), np.uint8)


class Patch(NamedTuple):
    box: Box
    area: float  # The share of the screen that changed.
    ink: float  # The share where it changed sharply, as text and icons do and hover shades do not.


class Difference(NamedTuple):
    time: float
    patches: list[Patch]  # All that changed, but for blinking carets.
    spots: list[Box]  # Sharp changes small enough to be the cursor, even inside a patch.
    strokes: list[Box]  # Too thin to count as a change: a caret, or a narrow letter.


def sampled_numbers(video: Video) -> list[int]:
    """The first frame and the last of each time slot, so that a screen that then stays is never missed."""
    slots = [math.ceil(time * RATE - 0.05) for time in video.times]
    return [n for n, slot in enumerate(slots) if n in (0, len(slots) - 1) or slots[n + 1] != slot]


def differences(video: Video) -> Iterator[tuple[Difference, Planes]]:
    comparer = Comparer(video.size)
    before: Planes | None = None
    previous = 0
    for number, frame in video.decode(sampled_numbers(video)):
        planes = video.planes(frame)
        doubt = KEY_FRAME_DOUBT if video.has_key_frame(previous, number) else 1.0
        yield comparer.compare(video.times[number], before or planes, planes, doubt), planes
        before, previous = planes, number


class Comparer:
    def __init__(self, size: Size) -> None:
        self.size = size
        self.shrink = max(round(math.hypot(*size) / WORKING_DIAGONAL), 1)
        self.step = CELL * self.shrink
        self.scratch = np.empty(size.width * size.height, np.uint8)  # A new one each time costs more than its use.
        self.cursor_side = CURSOR_SIDE * math.hypot(*size) / self.shrink

    def compare(self, time: float, before: Planes, after: Planes, doubt: float) -> Difference:
        left, top, right, bottom = self._window(before, after)
        if right <= left or bottom <= top:
            return Difference(time, [], [], [])
        columns, rows = right - left, bottom - top
        sharp, shade = np.zeros((rows * CELL, columns * CELL), np.uint8), np.zeros((rows, columns), np.uint8)
        for pair, step in zip(
            zip(before, after, strict=True), (self.step, self.step // 2, self.step // 2), strict=True
        ):
            window = np.s_[top * step : bottom * step, left * step : right * step]
            old, new = (_resized(plane[window], sharp.shape) for plane in pair)
            cv2.max(sharp, cv2.absdiff(old, new), sharp)
            cv2.max(shade, cv2.absdiff(_cell_means(old), _cell_means(new)), shade)
        inked = cv2.threshold(sharp, INK * doubt, 255, cv2.THRESH_BINARY)[1]
        ink_cells = _cell_means(inked) > 0
        # A shade is even and covers several cells; a codec's flicker is neither.
        moved = (shade >= SHADE * doubt).astype(np.uint8)
        shaded = cv2.dilate(cv2.erode(moved, _SQUARE, anchor=(0, 0)), _SQUARE, anchor=(1, 1)) > 0

        def to_box(x: int, y: int, width: int, height: int) -> Box:
            across, down = self.shrink / self.size.width, self.shrink / self.size.height
            return Box.clipped((left * CELL + x) * across, (top * CELL + y) * down, width * across, height * down)

        spots, strokes = [], []
        for x, y, width, height, _ in _islands(ink_cells):
            if max(width, height) * CELL > self.cursor_side + CELL:
                continue
            inside = np.s_[y * CELL : (y + height) * CELL, x * CELL : (x + width) * CELL]
            inner_x, inner_y, inner_width, inner_height = cv2.boundingRect(inked[inside])
            # A caret is one or two strong columns, which a codec smears over a few weak ones.
            columns_inked = sharp[inside].sum(0, np.int32)
            thin = np.count_nonzero(columns_inked > 0.4 * columns_inked.max()) <= 2 and inner_width <= CELL + 1
            box = to_box(x * CELL + inner_x, y * CELL + inner_y, inner_width, inner_height)
            if thin and inner_height > CELL:
                strokes.append(box)
            if thin or cv2.countNonZero(inked[inside]) <= 3:
                ink_cells[y : y + height, x : x + width] = False
            else:
                spots.append(box)
        cell = self.step**2 / (self.size.width * self.size.height)
        patches = [
            Patch(
                to_box(x * CELL, y * CELL, width * CELL, height * CELL),
                cells * cell,
                int(np.count_nonzero(ink_cells[y : y + height, x : x + width])) * cell,
            )
            for x, y, width, height, cells in _islands(ink_cells | shaded)
        ]
        return Difference(time, patches, spots, strokes)

    def _window(self, before: Planes, after: Planes) -> tuple[int, int, int, int]:
        """The cells around all that differs. Most frames differ nowhere or in one corner, and cost no more."""
        left, top, right, bottom = self.size.width, self.size.height, 0, 0
        for old, new, step in zip(before, after, (self.step, self.step // 2, self.step // 2), strict=True):
            if cv2.norm(old, new, cv2.NORM_INF) > FAINT:
                scratch = cv2.absdiff(old, new, self.scratch[: old.size].reshape(old.shape))
                x, y, width, height = cv2.boundingRect(cv2.threshold(scratch, FAINT, 1, cv2.THRESH_BINARY, scratch)[1])
                left, top = min(left, x // step - 1), min(top, y // step - 1)
                right, bottom = max(right, (x + width) // step + 2), max(bottom, (y + height) // step + 2)
        limits = self.size.width // self.step, self.size.height // self.step
        return max(left, 0), max(top, 0), min(right, limits[0]), min(bottom, limits[1])


def _resized(plane: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return plane if plane.shape == shape else cv2.resize(plane, shape[::-1], interpolation=cv2.INTER_AREA)


def _cell_means(plane: np.ndarray) -> np.ndarray:
    """Halved twice, which OpenCV does far faster than any other ratio."""
    half = _resized(plane, (plane.shape[0] // 2, plane.shape[1] // 2))
    return _resized(half, (half.shape[0] // 2, half.shape[1] // 2))


def _islands(cells: np.ndarray) -> list[list[int]]:
    """x, y, width, height and count of the largest groups of touching cells."""
    stats = cv2.connectedComponentsWithStats(cells.view(np.uint8), connectivity=8)[2][1:]
    return stats[np.argsort(-stats[:, 4], kind="stable")[:MAX_PATCHES]].tolist()
