"""Score clicks on held-out episodes, and draw them."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image, ImageDraw, ImageOps

from data_prep.records.geometry import Box, Point
from data_prep.records.images import upright_rgb
from data_prep.records.jsonl import read_lines
from data_prep.records.schema import Trajectory
from data_prep.review.drawing import draw_marker
from data_prep.samples.dialects import DEFAULT_DIALECT
from megatron_gui.evaluation.policy import Policy, Question, Setup

REPLY_TOKENS = 24
COLUMNS, ROWS = 6, 2


class Episode(NamedTuple):
    task: str
    screen: Image.Image
    button: Box

    def hit(self, click: Point | None) -> bool:
        return click is not None and self.button.contains(click)


def read_episodes(path: Path) -> list[Episode]:
    episodes = []
    for record in (Trajectory.model_validate(line.json()) for line in read_lines(path)):
        (step,) = record.steps
        assert step.action.box is not None
        episodes.append(Episode(record.task, upright_rgb(Image.open(path.parent / step.image)), step.action.box))
    return episodes


def model_clicks(model: Path, episodes: Sequence[Episode]) -> list[Point | None]:
    """None where the reply is not a click, which counts as a miss."""
    policy = Policy.load(Setup(str(model), dialect=DEFAULT_DIALECT, max_new_tokens=REPLY_TOKENS, batch=len(episodes)))
    answers = policy.answer([Question(episode.task, episode.screen) for episode in episodes])
    return [action.point if action and action.type == "click" else None for _, action in answers]


def best_blind_click(episodes: Sequence[Episode]) -> Point:
    """The one pixel that lies in most of these very episodes' buttons: no policy that ignores the screen beats it."""
    width, height = episodes[0].screen.size
    y, x = np.mgrid[0 : 1 : (2 * height + 1) * 1j, 0 : 1 : (2 * width + 1) * 1j]
    hits = sum((box.x1 <= x) & (x <= box.x2) & (box.y1 <= y) & (y <= box.y2) for *_, box in episodes)
    return Point(float(x.flat[np.argmax(hits)]), float(y.flat[np.argmax(hits)]))


def score(episodes: Sequence[Episode], clicks: Sequence[Point | None]) -> float:
    return sum(episode.hit(click) for episode, click in zip(episodes, clicks, strict=True)) / len(episodes)


def draw_clicks(episodes: Sequence[Episode], clicks: Sequence[Point | None], path: Path) -> None:
    """The first episodes, whatever their outcome: green for a hit and red for a miss."""
    tiles = []
    for episode, click in list(zip(episodes, clicks, strict=True))[: COLUMNS * ROWS]:
        tile = episode.screen.copy()
        if click:
            draw_marker(tile, click, "green" if episode.hit(click) else "red")
        else:
            ImageDraw.Draw(tile).text((4, tile.height - 16), "no click", "red")
        tiles.append(np.asarray(ImageOps.expand(tile, 1, "grey")))
    Image.fromarray(np.vstack([np.hstack(tiles[row * COLUMNS :][:COLUMNS]) for row in range(ROWS)])).save(path)
