"""`import`: a dataset's files to one file of records, with the rejects beside it."""

import hashlib
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import InputError, reason
from data_prep.importers import IMPORTERS
from data_prep.importers.base import ImageFinder, Importer
from data_prep.jobs.atomic import replacing
from data_prep.records.jsonl import to_line
from data_prep.records.rejects import Reject, write_rejects
from data_prep.records.schema import Record

# Importers index into JSON that anyone wrote, so any of these means that the item has another shape.
MALFORMED = (ValueError, LookupError, TypeError, AttributeError, OSError)


class Imported(NamedTuple):
    path: Path
    records: int
    rejects: list[Reject]


def import_dataset(format: str, source: Path, out: Path, images: Path | None = None) -> Imported:
    """The output is named after the source, so several imports can share a folder and a rerun replaces its own."""
    if format not in IMPORTERS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(IMPORTERS)}")
    importer = IMPORTERS[format]
    files = _files(importer, source, out)
    origin = hashlib.sha256(os.fsencode(os.path.relpath(source.resolve(), out.resolve()))).hexdigest()[:8]
    name = f"{format}-{source.resolve().stem}-{origin}"
    path, records, rejects = out / f"{name}.jsonl", 0, []
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as file:
        for result in _convert(importer, files, ImageFinder(out, images)):
            if isinstance(result, Reject):
                rejects.append(result)
            else:
                file.write(to_line(result))
                records += 1
        write_rejects(out, name, rejects)
        if not records:
            raise InputError(f"no {format} record in {source}" + (f". First reject: {rejects[0]}" if rejects else ""))
    return Imported(path, records, rejects)


def _files(importer: Importer, source: Path, out: Path) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist")
    if not source.is_dir():
        return [source]
    if out.resolve() == source.resolve():
        raise InputError(f"--out is the source folder {source}; choose another, so that records and sources stay apart")
    found = (path for path in source.rglob("[!.]*") if path.suffix.lower() in importer.suffixes and path.is_file())
    inside = out.resolve() if source.resolve() in out.resolve().parents else None
    return sorted(path for path in found if inside not in path.resolve().parents)


def _convert(importer: Importer, files: list[Path], images: ImageFinder) -> Iterator[Record | Reject]:
    for path in files:
        try:
            for item in importer.items(path):
                try:
                    yield importer.convert(item, images)
                except MALFORMED as error:
                    yield Reject(file=str(path), line=item.line, item=item.number, reason=_explain(error))
        except InputError as error:  # It may hold any number of records, so it cannot count as one reject.
            raise InputError(f"{path}: {error}") from error


def _explain(error: Exception) -> str:
    wrong_type = isinstance(error, TypeError | AttributeError)
    return f"not laid out as this format is ({error})" if wrong_type else reason(error)
