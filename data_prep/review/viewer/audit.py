"""A random sample of records to mark right or wrong, and the rate that the marks give."""

import hashlib
import random
import threading
from pathlib import Path
from typing import Any

from PIL import Image
from pydantic import BaseModel

from data_prep.records.jsonl import read_lines
from data_prep.review.intervals import wilson
from data_prep.review.viewer.pages import Page
from data_prep.review.viewer.records import Records

LARGEST_SAMPLE = 10_000


class Verdict(BaseModel):
    draw: int
    record: str  # The hash of its line, so that a mark never passes to a record that took its place.
    right: bool


class Audit:
    """Any first few draws are a uniform sample without repeats, so the user may stop at any time."""

    def __init__(self, records: Records, path: Path, seed: int) -> None:
        self._records, self._path, self._seed, self._lock = records, path, seed, threading.RLock()
        self._draws: list[int] = []
        self._verdicts: dict[int, bool] = {}

    def count(self) -> int | None:
        return (count := self._records.count()) and min(count, LARGEST_SAMPLE)

    def page(self, number: int) -> Page:
        return self._records.page(self._drawn()[number])

    def image(self, number: int, image: int) -> Image.Image:
        return self._records.image(self._drawn()[number], image)

    def mark(self, number: int, right: bool) -> None:
        verdict = Verdict(draw=number, record=self._digest(number), right=right)
        with self._lock:
            self._path.parent.mkdir(exist_ok=True)
            with self._path.open("a") as file:
                file.write(verdict.model_dump_json() + "\n")
            self._verdicts[number] = right

    def rate(self) -> dict[str, Any]:
        with self._lock:
            self._drawn()
            right, marked = sum(self._verdicts.values()), len(self._verdicts)
            return {"right": right, "marked": marked, "interval": wilson(right, marked), "marks": dict(self._verdicts)}

    def _drawn(self) -> list[int]:
        with self._lock:
            if not self._draws:
                count = self._records.lines.count(wait=True) or 0
                self._draws = random.Random(self._seed).sample(range(count), min(count, LARGEST_SAMPLE))
                for line in read_lines(self._path) if self._draws and self._path.exists() else ():
                    verdict = Verdict.model_validate(line.json())
                    if verdict.draw < len(self._draws) and verdict.record == self._digest(verdict.draw):
                        self._verdicts[verdict.draw] = verdict.right
            return self._draws

    def _digest(self, number: int) -> str:
        return hashlib.sha256(self._records.lines[self._drawn()[number]].content.strip()).hexdigest()[:32]
