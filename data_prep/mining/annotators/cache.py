"""Replies, one file each, named by the content of their request."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from pydantic import ValidationError

from data_prep.mining.annotators.base import Reply


@contextmanager
def locked(path: Path) -> Iterator[BinaryIO]:
    """Open a file for one thread of one process at a time."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a+b") as file:
        with suppress(OSError):  # Some cluster file systems have no locks.
            fcntl.flock(file, fcntl.LOCK_EX)
        yield file


@dataclass(frozen=True)
class Entry:
    file: BinaryIO

    def read(self) -> Reply | None:
        self.file.seek(0)
        try:
            return Reply.model_validate_json(self.file.read())
        except ValidationError:  # Never answered, or torn by a crash.
            return None

    def write(self, reply: Reply) -> None:
        self.file.truncate(0)
        self.file.write(reply.model_dump_json().encode())
        self.file.flush()
        os.fsync(self.file.fileno())


@dataclass(frozen=True)
class Cache:
    folder: Path

    @contextmanager
    def entry(self, key: str) -> Iterator[Entry]:
        """It is held while the reply is bought, so two workers with the same question pay once."""
        with locked(self.folder / key[:2] / f"{key}.json") as file:
            yield Entry(file)
