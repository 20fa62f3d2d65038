"""What an importer is, and the reading that all of them need."""

import os
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.errors import InputError
from data_prep.records.jsonl import is_array, parse_json, read_lines
from data_prep.records.schema import Record


class Item(NamedTuple):
    """The source of one record. It is decoded on demand, so that a bad one is rejected alone."""

    path: Path
    load: Callable[[], Any]
    line: int | None = None
    number: int | None = None


class ImageFinder(NamedTuple):
    out: Path
    root: Path | None  # Given by the user, where the images are not beside their labels.

    def find(self, name: str, *folders: Path) -> str:
        """The image's path as a record in `out` must give it."""
        places = [folder / name.replace("\\", "/") for folder in ([self.root] if self.root else folders)]
        for path in places:
            if path.is_file():
                return Path(os.path.relpath(path.parent.resolve() / path.name, self.out.resolve())).as_posix()
        raise InputError(f"image {places[0]} is missing; if the images are elsewhere, name their folder with --images")


class Importer(NamedTuple):
    suffixes: tuple[str, ...]  # Of the files to take from a folder.
    items: Callable[[Path], Iterator[Item]]
    convert: Callable[[Item, ImageFinder], Record]


def whole_file(path: Path) -> Iterator[Item]:
    yield Item(path, lambda: parse_json(path.read_bytes()))


def array_or_lines(path: Path) -> Iterator[Item]:
    """The elements of a JSON array, or the lines of JSON Lines. Either comes under either suffix."""
    if is_array(path):
        for number, value in enumerate(parse_json(path.read_bytes()), 1):
            yield Item(path, lambda value=value: value, number=number)  # type: ignore[misc]
    else:
        for line in read_lines(path):
            yield Item(path, line.json, line=line.number)
