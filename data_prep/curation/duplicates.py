"""The records kept so far, on disk, so that memory does not grow with the corpus."""

import hashlib
import sqlite3
from functools import lru_cache
from pathlib import Path

import numpy as np

from data_prep.curation.likeness import changed_cells

LOOK_BACK = 32  # Among records with the same labels, how many of the latest are tried for a near copy.


class Kept:
    def __init__(self, table: sqlite3.Connection) -> None:
        self._table = table
        self._load = lru_cache(64)(lambda path: np.asarray(np.load(path, mmap_mode="r")))
        table.executescript("""
            PRAGMA journal_mode = OFF;
            PRAGMA synchronous = OFF;
            CREATE TABLE kept (labels, pixels, thumbnails, start, place);
            CREATE INDEX by_labels ON kept (labels);
            CREATE INDEX by_pixels ON kept (pixels);
        """)

    def original(self, labels: str, thumbnails: Path, start: int, count: int, place: str) -> str | None:
        """The place of a kept record with these labels on the same screens. If there is none, this one is kept."""
        own = self._load(str(thumbnails))[start : start + count]
        pixels = hashlib.sha256(labels.encode() + own.tobytes()).digest()[:16]
        if same := self._table.execute("SELECT place FROM kept WHERE pixels = ?", (pixels,)).fetchone():
            return same[0]
        query = "SELECT thumbnails, start, place FROM kept WHERE labels = ? ORDER BY rowid DESC LIMIT ?"
        for path, first, where in self._table.execute(query, (labels, LOOK_BACK)).fetchall():
            if not changed_cells(own, self._load(path)[first : first + count]).any():
                return where
        self._table.execute("INSERT INTO kept VALUES (?, ?, ?, ?, ?)", (labels, pixels, str(thumbnails), start, place))
        return None
