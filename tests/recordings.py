"""A drawn screen recording with known actions: quick to make, seeded, and of any length.

    made = make_recording(tmp_path / "a.mp4", seconds=60)
    made.actions[0].time, .type, .point, .box, .text, .task, .description

Each task is a few clicks on named buttons, perhaps a click in the search field followed by typing, and perhaps a
scroll. The cursor travels, rests and clicks; the screen answers 0.1 s later. Pauses follow some actions.
"""

import json
import random
from dataclasses import dataclass, field
from fractions import Fraction
from itertools import cycle
from pathlib import Path

import av
from PIL import Image, ImageDraw, ImageFont

from data_prep.records.geometry import Box, Point, Size

NAMES = ["Save", "Open", "Share", "Print", "Export", "Rename", "Delete", "Filter", "Sort", "Zoom", "Help", "Undo"]
WORDS = ["invoice", "holiday", "budget", "report", "garden", "letter", "recipe", "travel"]
ARROW = [(0, 0), (0, 16), (4, 12), (7, 19), (10, 18), (7, 11), (12, 11)]
FIELD = Box(0.3, 0.03, 0.8, 0.1)
FPS = 10


@dataclass
class TrueAction:
    time: float  # The press, or the first key. The screen shows the result in the next frame.
    type: str  # click, type or scroll
    task: str
    description: str
    point: Point | None = None
    box: Box | None = None
    text: str | None = None
    direction: str | None = None
    stop: float = 0.0  # When the screen has settled.
    departure: float | None = None  # The last frame before the cursor set out for the point.


@dataclass
class Recording:
    path: Path
    size: Size
    duration: float = 0.0
    actions: list[TrueAction] = field(default_factory=list)
    events: list[dict] = field(default_factory=list)  # The input log, in the video's time and pixels.
    cursor: list[Point] = field(default_factory=list)  # In each tenth of a second.

    @property
    def tasks(self):
        tasks = {}
        for action in self.actions:
            tasks.setdefault(action.task, []).append(action)
        return tasks

    def cursor_at(self, seconds):
        return self.cursor[min(int(seconds * FPS + 0.01), len(self.cursor) - 1)]

    def write_log(self, clock=5000.0):
        """Put `events.jsonl` and `metadata.json` beside the video, as AgentNet's recorder does."""
        lines = [json.dumps({**event, "time_stamp": event["time_stamp"] + clock}) + "\n" for event in self.events]
        (self.path.parent / "events.jsonl").write_text("".join(lines))
        metadata = {"screen_width": self.size.width, "screen_height": self.size.height, "video_start_timestamp": clock}
        (self.path.parent / "metadata.json").write_text(json.dumps(metadata))


class _Performer:
    def __init__(self, made, container, seed, pauses, echoes):
        self.echoes = cycle(echoes)
        self.made, self.container, self.random, self.pauses = made, container, random.Random(seed), pauses
        self.stream = container.add_stream("libx264", FPS, {"crf": "23", "preset": "ultrafast", "threads": "1"})
        self.stream.codec_context.width, self.stream.codec_context.height = made.size
        self.font = ImageFont.load_default(made.size.height // 26)
        self.position, self.shown = Point(0.5, 0.9), None
        self.turn_page()

    @property
    def now(self):
        return len(self.made.cursor) / FPS

    def pixels(self, values):
        return [round(value * self.made.size[place % 2]) for place, value in enumerate(values)]

    def turn_page(self):
        cells = self.random.sample([(column, row) for column in range(3) for row in range(5)], 6)
        self.buttons = {
            name: Box(0.04 + 0.2 * column, 0.2 + 0.15 * row, 0.19 + 0.2 * column, 0.29 + 0.15 * row)
            for name, (column, row) in zip(self.random.sample(NAMES, 6), cells, strict=True)
        }
        self.lines = [" ".join(self.random.choices(WORDS, k=3)) for _ in range(60)]
        self.colour = tuple(self.random.randrange(40, 160) for _ in range(3))
        self.typed, self.focused, self.scrolled = "", False, 0
        self.paint()

    def paint(self):
        self.page = Image.new("RGB", self.made.size, (240, 240, 236))
        draw = ImageDraw.Draw(self.page)
        for row, line in enumerate(self.lines):
            draw.text(self.pixels((0.66, 0.16 + 0.06 * row - 0.025 * self.scrolled)), line, "black", self.font)
        draw.rectangle(self.pixels((0, 0, 1, 0.13)), self.colour)
        draw.rectangle(self.pixels(FIELD), "white", "orange" if self.focused else "grey", 3 if self.focused else 1)
        draw.text(self.pixels((FIELD.x1 + 0.015, FIELD.centre.y)), self.typed, "black", self.font, "lm")
        for name, box in self.buttons.items():
            draw.rectangle(self.pixels(box), self.colour)
            draw.text(self.pixels(box.centre), name, "white", self.font, "mm")

    def show(self, frames=1, force=False):
        """A frame that repeats the last is not stored, so the frame rate varies, as a screen recorder's does."""
        for _ in range(frames):
            if force or self.shown is None or self.shown[0] is not self.page or self.shown[1] != self.position:
                image, (x, y) = self.page.copy(), self.pixels(self.position)
                scale = max(self.made.size.height / 540, 0.8)
                ImageDraw.Draw(image).polygon([(x + a * scale, y + b * scale) for a, b in ARROW], "white", "black")
                frame = av.VideoFrame.from_image(image)
                frame.pts, frame.time_base = len(self.made.cursor), Fraction(1, FPS)
                self.container.mux(self.stream.encode(frame))
                self.shown = self.page, self.position
            self.made.cursor.append(self.position)

    def log(self, action, delay=0.0, **fields):
        if action not in ("press", "release"):
            fields["x"], fields["y"] = self.pixels(self.position)
        self.made.events.append({"time_stamp": self.now + delay, "action": action, **fields})

    def travel(self, point):
        departure, origin, steps = self.now - 1 / FPS, self.position, self.random.randint(5, 8)
        for step in range(1, steps + 1):
            share = 3 * (step / steps) ** 2 - 2 * (step / steps) ** 3
            self.position = Point(*(a + (b - a) * share for a, b in zip(origin, point, strict=True)))
            self.log("move")
            self.show()
        self.show(self.random.randint(3, 6))
        return departure

    def finish(self, action):
        action.stop = self.now
        self.made.actions.append(action)
        self.show(self.random.randint(9, 14))
        if self.pauses and self.random.random() < 0.45:
            self.show(self.random.randint(40, 90))

    def click(self, task, name):
        box = self.buttons.get(name, FIELD)
        point = Point(box.centre.x + self.random.uniform(-0.03, 0.03), box.centre.y + self.random.uniform(-0.01, 0.01))
        departure = self.travel(point)
        action = TrueAction(self.now, "click", task, f"Click {name}", point, box, departure=departure)
        self.log("click", button="left", pressed=True)
        self.log("click", 0.06, button="left", pressed=False)
        self.show()
        if box == FIELD:
            self.focused = True
            self.paint()
        else:
            self.turn_page()
        self.finish(action)

    def type(self, task):
        text = " ".join(self.random.sample(WORDS, 2))
        action = TrueAction(self.now, "type", task, f"Type {text}", text=text)
        echo = next(self.echoes)
        for letter in text:
            for kind, delay in (("press", 0.0), ("release", 0.05)):
                self.log(kind, delay, name="space" if letter == " " else letter)
            self.show()
            self.typed += letter if echo is None else echo
            self.paint()
        self.finish(action)

    def scroll(self, task):
        point = Point(self.random.uniform(0.7, 0.9), self.random.uniform(0.4, 0.8))
        departure = self.travel(point)
        action = TrueAction(self.now, "scroll", task, "Scroll down", point, direction="down", departure=departure)
        for _ in range(4):
            self.log("scroll", dx=0, dy=-1)
            self.show()
            self.scrolled += 1
            self.paint()
        self.finish(action)

    def perform(self, number, seconds):
        task = f"Tidy up {self.random.choice(WORDS)} number {number}"
        for _ in range(self.random.randint(3, 6)):
            if self.now > seconds - 3:
                return
            kind = self.random.random()
            if kind < 0.2 and not self.focused:
                self.click(task, "the search field")
                self.type(task)
            elif kind < 0.35 and not self.scrolled:
                self.scroll(task)
            else:
                self.click(
                    task, self.random.choice([n for n, b in self.buttons.items() if not b.contains(self.position)])
                )


def make_recording(path, seconds=30, seed=0, size=(640, 360), pauses=True, echoes=(None,)):
    """Write the video, which lasts at least `seconds` and ends with the action then under way.

    Each typing in turn shows one of `echoes` for every key, or with None the key itself.
    """
    made = Recording(Path(path), Size(*size))
    made.path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w") as container:
        performer = _Performer(made, container, seed, pauses, echoes)
        performer.log("move")
        performer.show(FPS)
        while performer.now <= seconds - 3:
            performer.perform(len(made.tasks) + 1, seconds)
        performer.show(max(round((seconds - performer.now) * FPS) - 1, 0))
        performer.show(force=True)
        container.mux(performer.stream.encode())
    made.duration = performer.now
    return made
