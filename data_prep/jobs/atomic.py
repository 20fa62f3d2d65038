"""Files that are either whole or absent, whenever the process or the machine dies."""

import json
import os
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.jobs.locations import is_local, uploading


def flush_to_disk(path: Path) -> None:
    """Works on a folder too, where it makes the renames inside it durable."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a scratch path that becomes `path` if the block succeeds."""
    if not is_local(path):
        with uploading(path) as scratch:
            yield scratch
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = partial_path(path)
    try:
        yield scratch
        flush_to_disk(scratch)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


@contextmanager
def new_folder(path: Path) -> Iterator[Path]:
    """Yield a scratch folder that becomes `path` if the block succeeds. Nothing that exists is replaced."""
    if path.exists() and (not path.is_dir() or any(path.iterdir())):
        raise InputError(f"{path} exists and is not empty; remove it or choose another folder")
    path = path.resolve()
    scratch = partial_path(path)
    shutil.rmtree(scratch, ignore_errors=True)
    scratch.mkdir(parents=True)
    try:
        yield scratch
        scratch.replace(path)
    finally:
        shutil.rmtree(scratch, ignore_errors=True)


def partial_path(path: Path) -> Path:
    """The hidden name that a file or folder has while it is not whole."""
    return path.with_name(f".{path.name}.partial")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as scratch:
        scratch.write_text(text, encoding="utf-8")


def write_or_remove(path: Path, lines: Iterable[str]) -> None:
    if text := "".join(lines):
        write_text(path, text)
    else:
        path.unlink(missing_ok=True)


def join_files(parts: Iterable[Path], path: Path) -> None:
    with path.open("wb") as whole:
        for part in parts:
            with part.open("rb") as file:
                shutil.copyfileobj(file, whole)


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")
