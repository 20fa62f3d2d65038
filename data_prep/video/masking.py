"""Tell whether the screen kept typing secret, behind a password field's dots or by showing nothing."""

from typing import Literal

import cv2
import numpy as np

from data_prep.video.reader import Video

Echo = Literal["text", "marks", "nothing"]

SHORTEST = 4  # Fewer characters may be shortcuts, and are too few to judge.
CHANGE = 40  # Grey levels.
ALIKE = 0.7  # The correlation of a row of marks with itself, one mark on.
DELAY = 0.25  # Seconds for a key to show.


def shown_as(video: Video, text: str, start: float, stop: float, before_next: float) -> Echo | None:
    """None where it cannot be told."""
    if len(text) < SHORTEST or len(set(text)) == 1:
        return None
    # The second look is from after the first key, which clears a field's placeholder.
    times = [start, min(start + DELAY, stop), min(stop + DELAY, before_next)]
    before, begun, after = (np.asarray(frame.convert("L")) for frame in video.frames_at(times))
    lines = _changed_lines(before, after)
    if all(line.shape[1] < len(line) for line in lines):  # A caret at most.
        return "nothing"
    return "marks" if any(_repeats(line, len(text)) for line in [*lines, *_changed_lines(begun, after)]) else "text"


def _changed_lines(before: np.ndarray, after: np.ndarray) -> list[np.ndarray]:
    change = cv2.absdiff(before, after)
    joined = cv2.morphologyEx((change > CHANGE).astype(np.uint8), cv2.MORPH_CLOSE, np.ones((1, len(after) // 60 | 1)))
    boxes = cv2.connectedComponentsWithStats(joined)[2][1:, :4]
    return [change[y : y + h, x : x + w].astype(np.float32) for x, y, w, h in boxes if h > 1]


def _repeats(line: np.ndarray, characters: int) -> bool:
    """Whether it is one mark over and over, about as often as keys were pressed."""
    width = line.shape[1]
    marks = line[:, 3:-3]  # Without a caret at either end.
    for pitch in range(max(3, width // (characters + 2)), min(width // 3, 2 * width // characters) + 1):
        if marks.shape[1] >= 2 * pitch and pitch <= 3 * len(line):
            a, b = (part - part.mean(1, keepdims=True) for part in (marks[:, pitch:], marks[:, :-pitch]))
            if a.std() > CHANGE / 4 and (a * b).sum() > ALIKE * np.linalg.norm(a) * np.linalg.norm(b):
                return True
    return False
