"""Shards may lie at any fsspec URL. A URL becomes a UPath, which has the methods of a Path that we use."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from data_prep.errors import InputError


def location(text: object) -> Path:
    text = str(text).removeprefix("file://")
    if "://" not in text:
        return Path(text).expanduser().resolve()
    from upath import UPath

    try:
        path = UPath(text.rstrip("/"), use_listings_cache=False)  # Other processes write there too.
        reachable = not path.drive or path.fs.exists(path.drive)
    except Exception as error:  # Each file system raises its own kinds.
        raise InputError(f"cannot open {text}: {error}") from error
    if not reachable:
        raise InputError(f"cannot open {text}: the bucket does not exist, or these credentials may not list it")
    return cast(Path, path)


def is_local(path: object) -> bool:
    return isinstance(path, Path)


def read_range(path: Path, offset: int, size: int) -> bytes:
    if is_local(path):
        with path.open("rb") as file:
            file.seek(offset)
            return file.read(size)
    remote: Any = path
    return remote.fs.cat_file(remote.path, start=offset, end=offset + size)


@contextmanager
def uploading(remote: Any) -> Iterator[Path]:
    """Yield a local scratch file that is sent whole if the block succeeds."""
    with tempfile.TemporaryDirectory() as folder:
        yield (scratch := Path(folder) / remote.name)
        remote.fs.makedirs(remote.parent.path, exist_ok=True)
        remote.fs.put_file(str(scratch), remote.path)


def local_copy(remote: Any, key: str) -> Path:
    """Fetched once for all ranks and runs that share the cache. `key` must change when the file does."""
    from filelock import FileLock

    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "megatron-gui" / key
    cache.mkdir(parents=True, exist_ok=True)
    with FileLock(cache / "lock"):
        if not (cache / remote.name).exists():
            with tempfile.TemporaryDirectory(dir=cache) as scratch:
                remote.fs.get_file(remote.path, str(partial := Path(scratch) / remote.name))
                partial.replace(cache / remote.name)
    return cache / remote.name
