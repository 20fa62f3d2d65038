"""Read a target's label or typed text, with the recogniser that RapidOCR's wheel holds."""

import math
from pathlib import Path
from typing import NamedTuple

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
        settings = {"Rec.model_path": str(model), "Rec.rec_img_shape": [3, 48, 96], "Global.log_level": "error"}
        settings |= {"Global.use_det": False, "Global.use_cls": False}
        self.engine = rapidocr.RapidOCR(params={**settings, "EngineConfig.onnxruntime.intra_op_num_threads": 1})

    def label_at(self, image: Image.Image, point: Point) -> str | None:
        """The words under or just beside a point."""
        lines = _lines(image, point)
        reading = self._read(image, lines[0]) if lines else None
        return reading.text if reading and reading.score >= SURE and any(map(str.isalnum, reading.text)) else None

    def text_in(self, image: Image.Image, region: Box) -> Reading:
        """One line. The caret at its end may be taken for a bar."""
        x1, y1, x2, y2 = (edge * image.size[place % 2] for place, edge in enumerate(region))
        reading = self._read(image, (x1, y1, x2, y2), margin=0.08)
        return reading._replace(text=reading.text.rstrip("| "))

    def _read(self, image: Image.Image, box: tuple[float, float, float, float], margin: float = 0.3) -> Reading:
        x1, y1, x2, y2 = box
        pad = margin * (y2 - y1)
        inside = max(x1 - pad, 0), max(y1 - pad, 0), min(x2 + pad, image.width), min(y2 + pad, image.height)
        width = min(max(round(48 * (inside[2] - inside[0]) / (inside[3] - inside[1])), 8), 1920)
        result = self.engine(image.resize((width, 48), Image.Resampling.BICUBIC, inside))
        return Reading(result.txts[0].strip(), float(result.scores[0])) if result.txts else Reading("", 0.0)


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
