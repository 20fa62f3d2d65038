"""What an importer is, and the ways in which its files hold items."""

from collections.abc import Callable, Iterator, Mapping
from functools import partial
from pathlib import Path
from types import MappingProxyType
from typing import Any, NamedTuple

from data_prep.errors import InputError
from data_prep.importers.context import Context
from data_prep.jobs.runner import Runner
from data_prep.records.arrays import read_elements
from data_prep.records.jsonl import is_array, parse_json, read_lines
from data_prep.records.schema import Record

MAX_FILE_BYTES = 2**30  # Of a JSON file that has to be read whole.


class Item(NamedTuple):
    """The source of one record. It is decoded on demand, so that a bad one is rejected alone."""

    path: Path
    load: Callable[[], Any]
    line: int | None = None
    number: int | None = None
    offset: int = 0
    size: int = 0

    @property
    def id(self) -> str:
        return f"{self.path.stem}-{self.line or self.number or 1}"


class Importer(NamedTuple):
    patterns: tuple[str, ...]  # The names of the files to take from a folder, in lower case.
    convert: Callable[[Item, Context], Record | list[Record]]  # An empty list passes over the item on purpose.
    items: Callable[[Path], Iterator[Item]] | None = None  # Without it `rows`, which lets workers share a large file.
    options: Mapping[str, str] = MappingProxyType({})  # What `--set` may change, with the defaults.
    skip: tuple[str, ...] = ()  # Files and subfolders that hold no items, or the test split.
    prepare: Callable[[Path, Context, Runner], object] | None = None  # Units are redone when its result changes.
    files_per_unit: int = 256


def load_whole(path: Path) -> Any:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_FILE_BYTES // 2**30} GiB for one JSON object")
    return parse_json(path.read_bytes())


def whole_file(path: Path) -> Iterator[Item]:
    yield Item(path, partial(load_whole, path))


def rows(path: Path, offset: int = 0, first: int = 1) -> Iterator[Item]:
    """The elements of a JSON array, or the lines of JSON Lines. Either comes under either suffix."""
    if is_array(path):
        for number, (start, content) in enumerate(read_elements(path, offset), first):
            yield Item(path, partial(parse_json, content), number=number, offset=start, size=len(content))
    else:
        for line in read_lines(path, offset, first):
            yield Item(path, line.json, line=line.number, offset=line.offset, size=len(line.content))


def holding(item: Item, value: Any) -> Item:
    """An item at the same place whose value is already known."""
    return item._replace(load=lambda: value)
