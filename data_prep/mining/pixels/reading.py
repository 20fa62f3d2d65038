"""Read a target's label or typed text, with the recogniser that RapidOCR's wheel holds."""

import math
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from PIL import Image

from data_prep.errors import InputError
from data_prep.records.geometry import Box, Point

SURE = 0.9
USUAL_DIAGONAL = 1469  # The lengths below are pixels of 720p.
REACH = 200, 30
LETTER_HEIGHTS = 6, 40
WORD_GAP = 11
BESIDE = 30, 6  # How far from its label a control may be clicked.


class Reading(NamedTuple):
    text: str
    score: float


class Reader:
    def __init__(self) -> None:
        try:
            import onnxruntime
            import rapidocr
        except ImportError as error:
            raise InputError("the pixels route needs the mine extra: pip install 'megatron-gui[mine]'") from error
        onnxruntime.disable_telemetry_events()
        # Naming the file keeps the library from downloading one.
        model = next(Path(rapidocr.__file__).parent.glob("models/*_rec_*.onnx"), None)
        if model is None:
            raise InputError("this version of rapidocr holds no recognition model; install rapidocr 3.10")
        settings: dict[str, Any] = {"Rec.model_path": str(model), "Rec.rec_img_shape": [3, 48, 96]}
        settings |= {"Global.log_level": "error", "Global.use_det": False, "Global.use_cls": False}
        self.engine: Any = rapidocr.RapidOCR(params={**settings, "EngineConfig.onnxruntime.intra_op_num_threads": 1})

    def label_at(self, image: Image.Image, point: Point) -> str | None:
        """The words under or just beside a point."""
        lines = _lines(image, point)
        reading = self._read(image, lines[0]) if lines else None
        if not reading or reading.score < SURE:
            return None
        # One letter alone is more often an icon or the cursor.
        return reading.text if reading.text.isdigit() or sum(map(str.isalnum, reading.text)) > 1 else None

    def typed(self, before: Image.Image, after: Image.Image, region: Box) -> Reading:
        """What is new on one line. Thin letters pass for carets in the scan, so it may reach beyond `region`."""
        x1, y1, x2, y2 = (round(edge * after.size[place % 2]) for place, edge in enumerate(region))
        old, new = (np.asarray(image.crop((0, y1, image.width, y2)).convert("L")) for image in (before, after))
        fresh = np.flatnonzero(((cv2.absdiff(old, new) > 40) & (np.abs(new - np.median(new[:, x1:x2])) > 40)).any(0))
        for run in np.split(fresh, np.flatnonzero(np.diff(fresh) > 0.8 * (y2 - y1)) + 1):
            if len(run) and run[0] < x2 and run[-1] > x1:
                x1, x2 = min(x1, int(run[0])), max(x2, int(run[-1]) + 1)
        line = new[:, x1:x2]
        x2 = x1 + _before_caret(np.abs(line - np.median(line)))
        reading = self._read(after.crop((0, 0, x2, after.height)), (x1, y1, x2, y2), margin=0.08)
        return reading._replace(text=reading.text.rstrip("| "))  # The caret may be taken for a bar.

    def _read(self, image: Image.Image, box: tuple[float, float, float, float], margin: float = 0.3) -> Reading:
        x1, y1, x2, y2 = box
        pad = margin * (y2 - y1)
        inside = max(x1 - pad, 0), max(y1 - pad, 0), min(x2 + pad, image.width), min(y2 + pad, image.height)
        width = min(max(round(48 * (inside[2] - inside[0]) / (inside[3] - inside[1])), 8), 1920)
        result = self.engine(image.resize((width, 48), Image.Resampling.BICUBIC, inside))
        return Reading(result.txts[0].strip(), float(result.scores[0])) if result.txts else Reading("", 0.0)


def _before_caret(contrast: np.ndarray) -> int:
    """The width of a line without its caret: a last stroke that both rises above the letters and hangs below them."""
    ink = contrast > 0.45 * contrast.max()
    if len(columns := np.flatnonzero(ink.any(0))) > 6:
        tops, bottoms = ink.argmax(0), len(ink) - ink[::-1].argmax(0)
        for column in columns[-3:]:
            reaches = tops[column] < np.median(tops[columns]) - 1 and bottoms[column] > np.median(bottoms[columns]) + 1
            if reaches and ink[tops[column] : bottoms[column], column].all():
                return int(column)
    return ink.shape[1]


@cache
def shared_reader() -> Reader:
    """Loading one takes seconds."""
    return Reader()


def _lines(image: Image.Image, point: Point) -> list[tuple[float, float, float, float]]:
    """Runs of letters near a point, nearest first."""
    scale = max(math.hypot(*image.size) / USUAL_DIAGONAL, 1.0)
    x, y = point.x * image.width, point.y * image.height
    left, top = max(round(x - REACH[0] * scale), 0), max(round(y - REACH[1] * scale), 0)
    right, bottom = min(round(x + REACH[0] * scale), image.width), min(round(y + REACH[1] * scale), image.height)
    grey = np.asarray(image.crop((left, top, right, bottom)).convert("L"))
    edges = (cv2.morphologyEx(grey, cv2.MORPH_GRADIENT, np.ones((2, 2), np.uint8)) > 45).astype(np.uint8)
    for rule in ((1, round(24 * scale)), (round(24 * scale), 1)):  # The frames of buttons and fields.
        rules = cv2.morphologyEx(edges, cv2.MORPH_OPEN, np.ones(rule, np.uint8))
        edges[cv2.dilate(rules, np.ones((3, 5), np.uint8)) > 0] = 0
    words = cv2.morphologyEx(edges, cv2.MORPH_CLOSE, np.ones((2, round(WORD_GAP * scale)), np.uint8))
    found = []
    for a, b, width, height, _ in cv2.connectedComponentsWithStats(words)[2][1:].tolist():
        box = left + a, top + b, left + a + width, top + b + height
        across, down = max(box[0] - x, x - box[2], 0) / scale, max(box[1] - y, y - box[3], 0) / scale
        cut = (a == 0 and left > 0) or (a + width == grey.shape[1] and right < image.width)
        if (
            LETTER_HEIGHTS[0] <= height / scale <= LETTER_HEIGHTS[1]
            and across < BESIDE[0]
            and down < BESIDE[1]
            and not cut
        ):
            found.append((across + 3 * down, box))
    return [box for _, box in sorted(found)]
