"""Random access to a folder of shards."""

import zlib
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path

import numpy as np

from data_prep.errors import InputError
from data_prep.jobs.locations import is_local, local_copy, read_range
from data_prep.shards.codec import from_tar_bytes
from data_prep.shards.index import COLUMNS, column_path
from data_prep.shards.manifest import MANIFEST, UNITS, Manifest
from data_prep.shards.pack import Pack


class DamagedPack(InputError):
    """Reading it again will not help."""


def holds_shards(path: Path) -> bool:
    """Also unfinished ones, and any URL, since records are read from local files only."""
    return not is_local(path) or (path / MANIFEST).exists() or (path / UNITS / "sources.txt").exists()


class Shards:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.manifest = Manifest.read(folder)
        self._starts = np.cumsum([0, *(shard.packs for shard in self.manifest.shards)])

    def __len__(self) -> int:
        return int(self._starts[-1])

    def __iter__(self) -> Iterator[Pack]:
        return map(self.read, range(len(self)))

    @cached_property
    def index(self) -> dict[str, np.ndarray]:
        try:
            index = {name: np.load(self._column(name), mmap_mode="r") for name in COLUMNS}
        except (OSError, ValueError, EOFError) as error:
            raise InputError(f"the index of {self.folder} is damaged ({error}); run `pack` again") from error
        if any(len(column) != len(self) for column in index.values()):
            raise InputError(f"the index of {self.folder} does not belong to its manifest; run `pack` again")
        return index

    def key(self, number: int) -> str:
        """The pack's WebDataset key."""
        shard = int(np.searchsorted(self._starts, number, side="right")) - 1
        return f"{self.manifest.shards[shard].name}-{number - self._starts[shard]:05d}"

    def number(self, key: str) -> int | None:
        name, _, place = key.rpartition("-")
        for shard, start in zip(self.manifest.shards, self._starts, strict=False):
            if shard.name == name and place.isdecimal() and int(place) < shard.packs:
                return int(start) + int(place)
        return None

    def read(self, number: int) -> Pack:
        key = self.key(number)
        path = self.folder / f"{key.rpartition('-')[0]}.tar"
        try:
            content = read_range(path, int(self.index["offset"][number]), int(self.index["size"][number]))
        except FileNotFoundError as error:
            raise InputError(f"shard {path} is missing; restore it, or run `pack` again") from error
        if zlib.crc32(content) != self.index["crc32"][number]:
            raise DamagedPack(f"pack {key} in {path} is damaged: its checksum is wrong")
        return from_tar_bytes(content, self.manifest.resize.unit)

    def _column(self, name: str) -> Path:
        path = column_path(self.folder, name)
        return path if is_local(path) else local_copy(path, f"index-{self.manifest.digest}")
