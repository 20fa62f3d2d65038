"""What a folder of shards was made for, and what it holds."""

from pathlib import Path

from pydantic import BaseModel

from data_prep.errors import InputError
from data_prep.jobs.stored import Versioned
from data_prep.samples.resize import ResizeRule

MANIFEST = "manifest.json"


class PackSettings(Versioned):
    tokenizer: str  # Its fingerprint.
    default_system: str | None
    dialect: str
    resize: ResizeRule
    seq_len: int


class ShardSummary(BaseModel):
    name: str
    packs: int
    records: int
    rejected: int
    distinct_images: int
    tiny_targets: int


class Manifest(PackSettings):
    model: str  # The name it was given by, for messages.
    digest: str  # Of every pack's checksum and place.
    shards: list[ShardSummary]

    @classmethod
    def read(cls, folder: Path) -> "Manifest":
        path = folder / MANIFEST
        if not path.is_file():
            raise InputError(f"{folder} has no {MANIFEST}: run `megatron-gui pack` to make shards or to finish them")
        return cls.load(path)
