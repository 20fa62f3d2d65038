"""What a folder of shards was made for, and what it holds."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from data_prep.errors import InputError, reason
from data_prep.samples.model_folder import read_settings
from data_prep.samples.resize import ResizeRule

FORMAT_VERSION = 1
MANIFEST = "manifest.json"


class PackSettings(BaseModel):
    format_version: int = FORMAT_VERSION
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
        fields = read_settings(path)
        if fields.get("format_version", 0) > FORMAT_VERSION:
            raise InputError(f"{folder} has shard format {fields['format_version']}; upgrade megatron-gui to read it")
        try:
            return cls.model_validate(fields)
        except ValidationError as error:
            raise InputError(f"{path} is not a shard manifest: {reason(error)}") from error
