"""Seeded synthetic records and screenshots, for benchmarks and tests."""

import random
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from PIL import Image, ImageDraw

import megatron_gui
from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size
from data_prep.records.jsonl import to_line
from data_prep.records.schema import Element, Record, Screen, Step, Trajectory

# One token each in the presets' tokenizer, so that text is as long in tokens as it is with Qwen's.
_TEXT = (Path(megatron_gui.__file__).parent / "model" / "preset_words.txt").read_text(encoding="utf-8")
WORDS = sorted(set(re.findall(r" ([a-z]+)", _TEXT)))


class Workload:
    def __init__(self, folder: Path, seed: int, sizes: Sequence[Size], extension: str = "jpg") -> None:
        self.folder, self.sizes, self.extension = folder, sizes, extension
        self.random, self.count = random.Random(seed), 0
        (folder / "images").mkdir(parents=True, exist_ok=True)

    def trajectory(self, steps: int, grounded: float = 1.0, thought_words: int = 25) -> Trajectory:
        """A step that is not grounded types instead of clicking."""
        size, made = self.random.choice(self.sizes), []
        for _ in range(steps):
            clicks = self.random.random() < grounded
            action = Action(type="click", point=self._point()) if clicks else Action(type="type", text=self.words(3))
            made.append(
                Step(
                    image=self.screenshot(size),
                    action=action,
                    description=self.words(8),
                    thought=self.words(thought_words),
                )
            )
        return Trajectory(id=f"t{self.count}", task=self.words(14), steps=made)

    def screen(self, elements: int) -> Screen:
        image = self.screenshot(self.random.choice(self.sizes))
        found = [Element(description=self.words(5), point=self._point()) for _ in range(elements)]
        return Screen(id=f"s{self.count}", image=image, elements=found)

    def write(self, records: Iterable[Record], name: str = "records") -> Path:
        path = self.folder / f"{name}.jsonl"
        path.write_text("".join(map(to_line, records)), encoding="utf-8")
        return path

    def words(self, about: int) -> str:
        return " ".join(self.random.choices(WORDS, k=self.random.randint((about + 1) // 2, about * 3 // 2)))

    def screenshot(self, size: Size) -> str:
        self.count += 1
        image = Image.new("RGB", size, "white")
        draw = ImageDraw.Draw(image)
        for _ in range(12):
            x, y = self.random.randrange(size.width), self.random.randrange(size.height)
            draw.rectangle((x, y, x + size.width // 6, y + size.height // 12), fill=tuple(self.random.randbytes(3)))
            draw.text((x + 2, y + 2), self.words(3), "black")
        name = f"images/{self.count}.{self.extension}"
        image.save(self.folder / name)
        return name

    def _point(self) -> Point:
        return Point(self.random.random(), self.random.random())
