"""A model as an agent: a screenshot in, an action in the real screen's pixels out."""

import io
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from data_prep.records.actions import Action
from data_prep.records.geometry import Size
from data_prep.records.images import read_pixels, upright_rgb
from megatron_gui.evaluation.policy import Done, Policy, Question, Setup

Pixel = tuple[int, int]


class Decision(NamedTuple):
    reply: str
    action: Action | None  # With points from 0 to 1. None if the reply is not an action.
    point: Pixel | None
    end: Pixel | None


class Agent:
    """`model` is an export, a run, a Hub name or a `Policy`. `options` are those of `Setup`, such as `server`."""

    def __init__(self, model: str | Path | Policy, platform: str = "desktop", **options: Any) -> None:
        self.policy = model if isinstance(model, Policy) else Policy.load(Setup(str(model), **options))
        self.platform, self._task, self._past = platform, "", list[Done]()

    def reset(self) -> None:
        self._past = []

    def act(
        self, task: str, screenshot: Image.Image | np.ndarray | bytes | Path, screen: Pixel | None = None
    ) -> Decision:
        """Another task starts a new history. `screen` is the width and height to click in, if not the screenshot's."""
        if task != self._task:
            self._task, self._past = task, []
        image = _as_image(screenshot)
        ((reply, action),) = self.policy.answer([Question(task, image, self._past, self.platform)])
        if action is None:
            return Decision(reply, None, None, None)
        self._past.append(Done(action, image))
        old = len(self._past) - (self.policy.history.images or 1)  # It will not be shown again.
        if old >= 0 and isinstance(earlier := self._past[old].screen, Image.Image):
            self._past[old] = self._past[old]._replace(screen=Size(*earlier.size))
        size = Size(*(screen or image.size))
        return Decision(reply, action, *(point and point.pixel(size) for point in (action.point, action.end)))


def _as_image(screenshot: Image.Image | np.ndarray | bytes | Path) -> Image.Image:
    if isinstance(screenshot, Path):
        return read_pixels(screenshot)
    if isinstance(screenshot, bytes):
        return upright_rgb(Image.open(io.BytesIO(screenshot)))
    return upright_rgb(Image.fromarray(screenshot) if isinstance(screenshot, np.ndarray) else screenshot)
