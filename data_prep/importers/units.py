"""Cut a dataset's files into units of work, and convert one unit."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import BaseModel

from data_prep.errors import InputError, reason
from data_prep.importers import IMPORTERS
from data_prep.importers.base import Importer, Item, rows
from data_prep.importers.context import Context, SettingError
from data_prep.jobs.atomic import replacing
from data_prep.jobs.markers import Watched, once
from data_prep.records.jsonl import to_line
from data_prep.records.rejects import Reject
from data_prep.records.schema import Record

UNIT_BYTES = 8 * 2**20
# Importers index into JSON that anyone wrote, so any of these means that the item has another shape.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class Stretch(NamedTuple):
    path: Path
    offset: int = 0
    first: int = 1
    rows: int | None = None  # None: to the end.


class Unit(NamedTuple):
    number: int
    stretches: list[Stretch]


class Tally(BaseModel):
    records: int = 0
    accepted: int = 0  # Items, some of which give several records.
    rejected: int = 0
    shortened: int = 0  # Items of which a part was left out.
    passed_over: int = 0  # On purpose: another split, a failed run.


def plan_units(importer: Importer, files: Sequence[Path]) -> list[Unit]:
    """The cuts depend on the files alone, so the records do not depend on the number of workers."""
    units: list[Unit] = []
    size = 0
    for path in files:
        length = path.stat().st_size
        for stretch in _cut(importer, path) if importer.items is None and length > UNIT_BYTES else [Stretch(path)]:
            if not units or size + length > UNIT_BYTES or len(units[-1].stretches) >= importer.files_per_unit:
                units.append(Unit(len(units), []))
                size = 0
            units[-1].stretches.append(stretch)
            size += length
    return units


def _cut(importer: Importer, path: Path) -> Iterator[Stretch]:
    start, count = Stretch(path), 0
    for item in items_of(importer, path):
        if count and item.offset - start.offset >= UNIT_BYTES:
            yield start._replace(rows=count)
            start, count = Stretch(path, item.offset, item.line or item.number or 1), 0
        count += 1
    yield start


class Converter(NamedTuple):
    format: str
    context: Context
    inputs: object  # Whatever else the records depend on.

    def outputs(self, unit: Unit) -> tuple[Path, Path]:
        return self.context.work / f"{unit.number:06d}.records", self.context.work / f"{unit.number:06d}.rejects"

    def convert(self, unit: Unit) -> Tally:
        marker = self.context.work / f"{unit.number:06d}.json"
        return once(marker, (self.inputs, unit), self.outputs(unit), Tally, partial(self._write, unit))

    def _write(self, unit: Unit, watched: Watched) -> Tally:
        context, tally, paths = replace(self.context, watched=watched, losses=[]), Tally(), self.outputs(unit)
        with (
            replacing(paths[0]) as records_path,
            replacing(paths[1]) as rejects_path,
            records_path.open("w", encoding="utf-8") as records,
            rejects_path.open("w", encoding="utf-8") as rejects,
        ):
            for item in self._items(unit, watched):
                lines, reject = self._convert(item, context)
                records.writelines(lines)
                tally.records += len(lines)
                tally.accepted += bool(lines)
                if reject:
                    rejects.write(reject.to_line())
                    tally.shortened += bool(lines)
                    tally.rejected += not lines
                else:
                    tally.passed_over += not lines
        return tally

    def _items(self, unit: Unit, watched: Watched) -> Iterator[Item]:
        for path, offset, first, count in unit.stretches:
            watched.add(path)
            yield from islice(items_of(IMPORTERS[self.format], path, offset, first), count)

    def _convert(self, item: Item, context: Context) -> tuple[list[str], Reject | None]:
        context.losses.clear()
        try:
            made: Record | list[Record] = IMPORTERS[self.format].convert(item, context)
            lines, why = (
                [to_line(r) for r in (made if isinstance(made, list) else [made])],
                "; ".join(context.losses[:5]),
            )
        except SettingError:
            raise
        except MALFORMED as error:
            lines, why = [], explain(error)
        place = Reject(file=str(item.path), line=item.line, item=item.number, reason=why, partly=bool(lines) or None)
        return lines, place if why else None


def explain(error: Exception) -> str:
    wrong_type = isinstance(error, TypeError | AttributeError)
    return f"not laid out as this format is ({error})" if wrong_type else reason(error)


def items_of(importer: Importer, path: Path, offset: int = 0, first: int = 1) -> Iterator[Item]:
    """A file that cannot be walked may hold any number of records, so it cannot count as one reject."""
    try:
        yield from importer.items(path) if importer.items else rows(path, offset, first)
    except MALFORMED as error:
        raise InputError(f"{path}: {reason(error)}") from error
