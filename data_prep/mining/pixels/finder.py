"""Find cursors in part of a frame, with a small network that `tools/train_cursor.py` made."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

WEIGHTS = Path(__file__).with_name("cursor.onnx")
SHAPES = ("arrow", "hand", "beam", "other")
STRIDE = 4
LEAST_SCORE = 0.12


class Sighting(NamedTuple):
    x: float  # The tip, in pixels.
    y: float
    score: float
    shape: str


def network_input(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The frame's brightness and how it changed: what has just moved is far more likely to be the cursor."""
    now = after.astype(np.float32)
    return np.stack([(now - 128) / 64, (now - before) / 64])


class Finder:
    def __init__(self) -> None:
        self.network = cv2.dnn.readNetFromONNX(str(WEIGHTS))

    def find(self, before: np.ndarray, after: np.ndarray) -> list[Sighting]:
        self.network.setInput(network_input(before, after)[None])
        cells = self.network.forward()[0]  # [tip, x, y, shapes..., rows, columns]
        scores = 1 / (1 + np.exp(-cells[0].clip(-30, 30)))
        peaks = (scores >= LEAST_SCORE) & (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8)))
        return [
            Sighting(
                float(column + 0.5 + cells[1, row, column]) * STRIDE,
                float(row + 0.5 + cells[2, row, column]) * STRIDE,
                float(scores[row, column]),
                SHAPES[cells[3:, row, column].argmax()],
            )
            for row, column in np.argwhere(peaks)
        ]
