"""Metadata tables, a row at a time."""

import csv
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.mining.sources.source import COLUMNS, PLACES, column_name
from data_prep.records.jsonl import MAX_LINE_BYTES, is_array, read_lines

Row = tuple[int, dict[str, Any] | InputError]  # With its line, or its number in a Parquet file.


def _jsonl(path: Path) -> Iterator[Row]:
    if is_array(path):
        raise InputError(f"{path} is a JSON array; write one video on each line, without brackets or commas")
    for line in read_lines(path):
        try:
            row = line.json()
        except InputError as error:
            yield line.number, error
        else:
            yield line.number, row if isinstance(row, dict) else InputError("the line is not a JSON object")


def _csv(path: Path) -> Iterator[Row]:
    csv.field_size_limit(MAX_LINE_BYTES)
    try:
        with path.open(encoding="utf-8-sig", newline="") as file:
            delimiter = max(",;\t|", key=file.readline(MAX_LINE_BYTES).count)
            file.seek(0)
            rows = csv.reader(file, delimiter=delimiter, skipinitialspace=True, strict=True)
            header = _checked(path, next(rows, []))
            for row in rows:
                if any(cell.strip() for cell in row[len(header) :]):
                    yield rows.line_num, InputError(f"it has more cells than the header; quote text with {delimiter!r}")
                elif any(cell.strip() for cell in row):
                    yield rows.line_num, dict(zip(header, row, strict=False))
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8; save it as CSV UTF-8") from error
    except csv.Error as error:
        raise InputError(f"{path}:{rows.line_num}: {error}; check the quotation marks up to there") from error


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    from pyarrow.parquet import ParquetFile

    known = {*PLACES, *(name for names in COLUMNS.values() for name in names)}
    try:
        # Buffered, or a whole row group of each column is read at once.
        with ParquetFile(path, buffer_size=2**20, pre_buffer=False) as file:
            columns = [name for name in _checked(path, file.schema_arrow.names) if column_name(name) in known]
            batches = file.iter_batches(1024, columns=columns, use_threads=False)
            yield from enumerate((row for batch in batches for row in batch.to_pylist()), 1)
    except pyarrow.ArrowException as error:
        raise InputError(f"{path} is damaged or is not Parquet: {error}") from error


def _checked(path: Path, header: Iterable[str]) -> list[str]:
    names = list(header)
    if not {column_name(name) for name in names} & set(PLACES):
        raise InputError(f"the first row of {path} must name the columns, with one of {', '.join(PLACES)}: {names[:8]}")
    return names


READERS: dict[str, Callable[[Path], Iterator[Row]]] = {
    ".jsonl": _jsonl,
    ".ndjson": _jsonl,
    ".csv": _csv,
    ".tsv": _csv,
    ".parquet": _parquet,
}
