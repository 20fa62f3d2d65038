"""All of curation that needs no other record, done once for each unit and in parallel."""

import hashlib
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from data_prep.curation.likeness import CELLS, label_digest, thumbnail
from data_prep.errors import reason
from data_prep.jobs.atomic import replacing, write_text
from data_prep.jobs.markers import Watched, once
from data_prep.records.archives import stored_in
from data_prep.records.jsonl import to_line
from data_prep.records.paths import moved
from data_prep.records.schema import Record, Trajectory
from data_prep.records.units import Entry, Unit

WORK = "curation"
GROUP_KEYS = ("video", "episode", "url")


class Seen(NamedTuple):
    labels: str  # Their digest.
    images: int
    draw: float  # From 0 to 1, and equal for all records of a group.


class Looked(BaseModel):
    lines: list[Seen | str]  # Or why the line cannot be used.


class Looker(NamedTuple):
    out: Path

    def thumbnails(self, unit: Unit) -> Path:
        return self.out / WORK / f"{unit.name}.npy"

    def records(self, unit: Unit) -> Iterator[str]:
        """The usable ones, as a file in `out` must give them."""
        with self._records(unit).open(encoding="utf-8", newline="\n") as file:
            yield from file

    def look(self, unit: Unit) -> Looked:
        marker, outputs = self.out / WORK / f"{unit.name}.json", (self.thumbnails(unit), self._records(unit))
        return once(marker, (unit.digest, self.out), outputs, Looked, partial(self._look, unit))

    def _records(self, unit: Unit) -> Path:
        return self.out / WORK / f"{unit.name}.records"

    def _look(self, unit: Unit, watched: Watched) -> Looked:
        looked, found, records, cached = Looked(lines=[]), [], [], cache(thumbnail)
        for line in unit.lines():
            try:
                record = line.record()
                images = Entry(line, record).images
                for image in images:
                    watched.add(stored_in(image))
                own, text = list(map(cached, images)), to_line(moved(record, line.path.parent, self.out))
            except ValueError as error:
                looked.lines.append(reason(error))
                continue
            draw = int.from_bytes(hashlib.sha256(_group(record, own)).digest()[:6]) / 2**48
            looked.lines.append(Seen(label_digest(record), len(own), draw))
            found += own
            records.append(text)
        with replacing(self.thumbnails(unit)) as scratch, scratch.open("wb") as file:
            np.save(file, np.array(found, np.uint8).reshape(-1, CELLS))
        write_text(self._records(unit), "".join(records))
        return looked


def _group(record: Record, thumbnails: list[np.ndarray]) -> bytes:
    """What must stay on one side of the split: a video, an episode, an article, or else a screenshot."""
    source = record.source if isinstance(record.source, dict) else {}
    if key := next((key for key in GROUP_KEYS if source.get(key) is not None), None):
        return str(source[key]).encode()
    return record.id.encode() if isinstance(record, Trajectory) or not thumbnails else thumbnails[0].tobytes()
