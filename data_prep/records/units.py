"""Cut record files into units of work. A unit bounds the memory that a worker needs, and packs into one shard."""

import hashlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import reason
from data_prep.records.jsonl import Line, read_lines
from data_prep.records.rejects import Reject
from data_prep.records.schema import Record

# A unit ends at the first of these. About 4,000 screenshots make a shard of a few gigabytes.
MAX_IMAGES = 4096
MAX_LINES = 16_384
MAX_BYTES = 16 * 2**20


class Entry(NamedTuple):
    line: Line
    record: Record

    @property
    def images(self) -> list[Path]:
        return [self.line.path.parent / image for image in self.record.images]


@contextmanager
def rejecting(line: Line, rejects: list[Reject]) -> Iterator[None]:
    try:
        yield
    except ValueError as error:
        rejects.append(Reject(file=str(line.path), line=line.number, reason=reason(error)))


@dataclass
class Stretch:
    path: Path
    offset: int
    number: int
    lines: int = 0


@dataclass
class Unit:
    name: str
    stretches: list[Stretch] = field(default_factory=list)
    digest: str = ""

    def lines(self) -> Iterator[Line]:
        for stretch in self.stretches:
            yield from islice(read_lines(stretch.path, stretch.offset, stretch.number), stretch.lines)

    def records(self, rejects: list[Reject]) -> Iterator[Entry]:
        for line in self.lines():
            record = None
            with rejecting(line, rejects):
                record = line.record()
            if record:
                yield Entry(line, record)

    def in_order(self, rejects: list[Reject]) -> list[Reject]:
        places = {str(stretch.path): place for place, stretch in enumerate(self.stretches)}
        return sorted(rejects, key=lambda reject: (places[reject.file], reject.line))


def plan_units(files: Sequence[Path], max_images: int | None = None) -> list[Unit]:
    """The cuts depend on the files alone, so the shards do not depend on the number of workers."""
    units: list[Unit] = []
    images = lines = size = 0
    for path in files:
        for line in read_lines(path):
            if not units or images >= (max_images or MAX_IMAGES) or lines >= MAX_LINES or size >= MAX_BYTES:
                units.append(Unit(f"shard-{len(units):06d}"))
                images = lines = size = 0
                digest = hashlib.sha256()
            unit = units[-1]
            if not unit.stretches or unit.stretches[-1].path != path:
                unit.stretches.append(Stretch(path, line.offset, line.number))
            unit.stretches[-1].lines += 1
            digest.update(f"{path}:{line.number}:".encode() + line.content)
            unit.digest = digest.hexdigest()
            images += line.content.count(b'"image"') + line.content.count(b"<image>")
            lines, size = lines + 1, size + len(line.content)
    return units
