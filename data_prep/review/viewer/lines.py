"""Any line of large files by its number, without reading further than that line."""

import threading
from array import array
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from data_prep.records.jsonl import Line, read_lines

EVERY = 64  # One line in this many has its place kept.


class Lines:
    def __init__(self, files: Sequence[Path]) -> None:
        self._files, self._lock = files, threading.Condition()
        self._firsts, self._places = array("q"), array("q")  # A kept line's own number; its file, offset and line.
        self._seen, self._done = 0, False
        threading.Thread(target=self._index, daemon=True).start()

    def count(self, wait: bool = False) -> int | None:
        with self._lock:
            self._lock.wait_for(lambda: self._done or not wait)
            return self._seen if self._done else None

    def __getitem__(self, number: int) -> Line:
        with self._lock:
            self._lock.wait_for(lambda: self._done or number < self._seen)
            if not 0 <= number < self._seen:
                raise IndexError(f"there is no number {number + 1}")
            kept = bisect_right(self._firsts, number) - 1
            file, offset, line = self._places[3 * kept : 3 * kept + 3]
        lines = islice(read_lines(self._files[file], offset, line), number - self._firsts[kept], None)
        if (found := next(lines, None)) is None:
            raise IndexError(f"{self._files[file]} has changed; start `view` again")
        return found

    def _index(self) -> None:
        try:
            for place, count in self._stretches():
                with self._lock:
                    self._firsts.append(self._seen)
                    self._places.extend(place)
                    self._seen += count
                    self._lock.notify_all()
        finally:
            with self._lock:
                self._done = True
                self._lock.notify_all()

    def _stretches(self) -> Iterator[tuple[tuple[int, int, int], int]]:
        for file, path in enumerate(self._files):
            lines = read_lines(path)
            for first in lines:
                yield (file, first.offset, first.number), 1 + sum(1 for _ in islice(lines, EVERY - 1))
