"""JSON Lines files, read so that one bad line spoils only itself."""

import codecs
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import pydantic_core

from data_prep.errors import InputError
from data_prep.records.schema import Record, to_record

MAX_LINE_BYTES = 16 * 2**20


class Line(NamedTuple):
    path: Path
    number: int
    offset: int
    content: bytes

    def json(self) -> Any:
        if len(self.content) > MAX_LINE_BYTES:
            raise InputError(f"the line is longer than the limit of {MAX_LINE_BYTES // 2**20} MiB")
        return parse_json(self.content)

    def record(self) -> Record:
        return to_record(self.json())


def parse_json(content: bytes) -> Any:
    try:
        return pydantic_core.from_json(content.removeprefix(codecs.BOM_UTF8))
    except ValueError as error:
        raise InputError(f"not valid UTF-8 JSON: {error}") from error


def read_json(path: Path) -> dict[str, Any]:
    try:
        return parse_json(path.read_bytes())
    except (OSError, InputError) as error:
        raise InputError(f"cannot read {path}: {error}") from error


def is_array(path: Path) -> bool:
    """Whether the file is one JSON array rather than JSON Lines, judged by both its ends."""
    with path.open("rb") as file:
        start = file.read(4096)
        file.seek(max(0, path.stat().st_size - 4096))
        return start.removeprefix(codecs.BOM_UTF8).lstrip().startswith(b"[") and not file.read().rstrip().endswith(b"}")


def read_lines(path: Path, offset: int = 0, number: int = 1) -> Iterator[Line]:
    """The lines that are not blank, from the one that starts at byte `offset` and has that `number`."""
    with path.open("rb") as file:
        file.seek(offset)
        while content := file.readline(MAX_LINE_BYTES + 1):
            size, rest = len(content), content
            while rest and not rest.endswith(b"\n"):  # Pass over the end of an oversized line without holding it.
                rest = file.readline(MAX_LINE_BYTES)
                size += len(rest)
            if content.removeprefix(codecs.BOM_UTF8).strip():
                yield Line(path, number, offset, content)
            offset, number = offset + size, number + 1


def record_files(sources: Iterable[Path]) -> list[Path]:
    """Each named file, and the `*.jsonl` directly in each named folder, once."""
    files: list[Path] = []
    for source in sources:
        if not source.exists():
            raise InputError(f"{source} does not exist")
        found = sorted(source.glob("[!.]*.jsonl")) if source.is_dir() else [source]
        if not found:
            raise InputError(f"{source} holds no .jsonl file; `megatron-gui import` makes them from public datasets")
        if array := next(filter(is_array, found), None):
            raise InputError(f"{array} is a JSON array; write one record on each line, without brackets or commas")
        files += [path.parent.resolve() / path.name for path in found]
    return list(dict.fromkeys(files))


def to_line(record: Record) -> str:
    return record.model_dump_json(exclude_none=True) + "\n"
