"""From guesses to steps: choose each screenshot, and read the labels and the typed text."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from PIL import Image

from data_prep.mining.pixels.evidence import BODY, Guess, Response, find_responses
from data_prep.mining.pixels.gestures import between
from data_prep.mining.pixels.reading import SURE, Reader
from data_prep.mining.pixels.watching import Watched
from data_prep.records.actions import Action
from data_prep.video.places import gap
from data_prep.video.reader import Video
from data_prep.video.scan import summarise

LEAST_CONFIDENCE = 0.5
# Seconds.
FIRST_KEYS = 0.6  # Thin letters may have been typed unseen this long before.
SETTLED = 0.3
TEXT_WAIT = 3.0  # Typed text is given this long to be finished and to come out from under the cursor.
VERBS = {"click": "Click", "right_click": "Right-click"}


class Mined(NamedTuple):
    time: float
    action: Action
    description: str | None
    confidence: float
    screenshot_time: float
    screenshot: Image.Image


def make_steps(video: Video, watched: Watched, guesses: Sequence[Guess], reader: Reader) -> Iterator[Mined | None]:
    """None stands for something that happened but is too doubtful to keep. One image is held at a time."""
    scan, responses = summarise(video, [frame.difference for frame in watched.frames]), find_responses(watched)
    plans: list[tuple[float, float | None] | None] = []
    after = 0.0
    for guess, following in zip(guesses, [*guesses[1:], None], strict=False):
        if guess.action and guess.confidence >= LEAST_CONFIDENCE:
            start = max(guess.start - FIRST_KEYS, min(after + SETTLED, guess.start)) if guess.region else guess.start
            shown = scan.screenshot_time(start, guess.action.point, after)
            until = min(following.start if following else video.duration, guess.stop + TEXT_WAIT)
            legible = _legible(guess, until, watched, responses) if guess.region else None
            plans.append(None if guess.region and legible is None else (shown, legible))
        else:
            plans.append(None)
        after = guess.stop
    frames = _Frames(video, [time for plan in plans if plan for time in plan if time is not None])
    for guess, plan in zip(guesses, plans, strict=True):
        if not plan or not guess.action:
            yield None
            continue
        screenshot, action, description, confidence = frames.at(plan[0]), guess.action, None, guess.confidence
        if plan[1] is not None and guess.region:
            text, score = reader.typed(screenshot, frames.at(plan[1]), guess.region)
            if not text or score < SURE:
                yield None
                continue
            action, confidence = Action(type="type", text=text), confidence * score
        elif action.type in VERBS and action.point and (label := reader.label_at(screenshot, action.point)):
            description = f'{VERBS[action.type]} "{label}"'
        yield Mined(max(guess.start, plan[0]), action, description, confidence, plan[0], screenshot)


def _legible(guess: Guess, until: float, watched: Watched, responses: Sequence[Response]) -> float | None:
    """A time at which the text is whole and the cursor does not cover it."""
    assert guess.region is not None
    for response in between(responses, guess.stop + 0.01, until):
        if any(gap(patch.box, guess.region, watched.size) == 0 and patch.area > 0.002 for patch in response.patches):
            until = response.time - 0.07
            break
    times = [guess.stop + tenth / 10 for tenth in reversed(range(2, int((until - guess.stop) * 10)))] or [guess.stop]
    cursors = map(watched.cursor_at, times)
    room = [min(gap(guess.region, cursor.point, watched.size), BODY) if cursor else BODY for cursor in cursors]
    return times[room.index(max(room))] if max(room) else None


class _Frames:
    """Frames asked for in nearly rising order, decoded in one pass."""

    def __init__(self, video: Video, times: Sequence[float]) -> None:
        self.video, self.wanted = video, Counter(map(video.number_at, times))
        self.stream, self.held = video.decode(sorted(self.wanted)), dict[int, Image.Image]()

    def at(self, seconds: float) -> Image.Image:
        number = self.video.number_at(seconds)
        while number not in self.held:
            reached, frame = next(self.stream)
            self.held[reached] = self.video.image(frame)
        self.wanted[number] -= 1
        return self.held[number] if self.wanted[number] else self.held.pop(number)
