"""What a folder of shards was made for, and what it holds."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated

from pydantic import BaseModel, Field, TypeAdapter, ValidationError

from data_prep.errors import InputError, reason
from data_prep.records.schema import Objective
from data_prep.records.stored import Versioned
from data_prep.samples.dialects import History, get_dialect
from data_prep.samples.objectives import SampleMaker
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import ChatTokenizer

MANIFEST, UNITS = "manifest.json", "units"
Rates = dict[Objective, Annotated[float, Field(ge=0, le=1)]]


def parse_rates(written: Mapping[str, str]) -> Rates:
    try:
        return TypeAdapter(Rates).validate_python(written)
    except ValidationError as error:
        raise InputError(f"--rate: {reason(error)}") from error


class PackSettings(Versioned):
    tokenizer: str  # Its fingerprint.
    default_system: str | None
    dialect: str
    history: History = History()
    rates: Rates = Field(default_factory=dict)  # The share of an objective's samples that is kept, where not all are.
    resize: ResizeRule
    seq_len: int

    def sample_maker(self, tokenizer: ChatTokenizer) -> SampleMaker:
        return SampleMaker(get_dialect(self.dialect), tokenizer, self.seq_len, self.history, self.rates)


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
