"""The packs that a run may draw on: one or more folders of shards, less the objectives that are switched off."""

from collections.abc import Collection, Sequence
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.errors import InputError
from data_prep.records.schema import OBJECTIVES
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.index import WHOLE
from data_prep.shards.pack import Counts, Pack
from data_prep.shards.reader import DamagedPack, Shards

SAMPLED_PACKS = 20_000  # For the typical and the heaviest pack, which are estimates anyway.


class PackRef(NamedTuple):
    source: int
    number: int


class Corpus:
    def __init__(self, folders: Sequence[Path], objectives: Collection[str], held_out: bool = False) -> None:
        self._held_out = held_out
        self.sources, self.objectives = [Shards(folder) for folder in folders], set(objectives)
        self._columns = [column for column, objective in enumerate(OBJECTIVES) if objective in objectives]
        self.tokens = [self._kept(source.index["tokens"]) for source in self.sources]  # Of each pack.
        for source, tokens in zip(self.sources, self.tokens, strict=True):
            if not tokens.any():
                raise InputError(f"{source.folder} has no sample of the objectives that are on: {sorted(objectives)}")
        self.manifest = self.sources[0].manifest

    def check_fits(self, tokenizer: ChatTokenizer, unit: int, like: "Corpus") -> None:
        for source in self.sources:
            manifest, again = source.manifest, "Pack the records again with"
            if manifest.tokenizer != tokenizer.fingerprint or manifest.resize.unit != unit:
                raise InputError(
                    f"{source.folder} was packed for the tokenizer and patch size of {manifest.model}, which differ "
                    f"from this model's. {again} `megatron-gui pack ... --model {tokenizer.folder}`"
                )
            if any(
                getattr(manifest, name) != getattr(like.manifest, name) for name in ("dialect", "history", "resize")
            ):
                raise InputError(
                    f"{source.folder} and {like.sources[0].folder} differ in dialect, history or pixel limits, and a "
                    f"model can be exported with only one of each. {again} the same options"
                )

    def name(self, ref: PackRef) -> str:
        key = self.sources[ref.source].key(ref.number)
        return f"{ref.source}/{key}" if len(self.sources) > 1 else key

    def find(self, name: str) -> PackRef:
        source, _, key = name.rpartition("/")
        for place, shards in enumerate(self.sources):
            if source == (str(place) if len(self.sources) > 1 else "") and (number := shards.number(key)) is not None:
                return PackRef(place, number)
        raise InputError(f"there is no pack {name!r}; their names look like {self.name(PackRef(0, 0))}")

    def read(self, ref: PackRef) -> Pack:
        try:
            return self.sources[ref.source].read(ref.number).keeping(self.objectives)
        except DamagedPack as error:
            way_out = "set data.validation=null" if self._held_out else f"add {self.name(ref)} to data.skip_packs=[...]"
            raise DamagedPack(f"{error}. Restore the shard, or {way_out}") from error

    def supervised_tokens(self, refs: Sequence[PackRef]) -> np.ndarray:
        """By objective, exactly."""
        total = np.zeros(len(OBJECTIVES), np.int64)
        for source, number in refs:
            total[self._columns] += self.sources[source].index["supervised_tokens"][number, self._columns]
        return total

    def counts(self, refs: Sequence[PackRef]) -> list[Counts]:
        sources, numbers = np.array(refs, np.int64).reshape(-1, 2).T
        rows = np.empty((len(refs), len(Counts._fields)), np.int64)
        for source in np.unique(sources):
            rows[sources == source] = self._counts(source, numbers[sources == source])
        return [Counts(*row) for row in rows.tolist()]

    @cached_property
    def _sample(self) -> tuple[list[PackRef], np.ndarray]:
        refs, counts = [], []
        for source, tokens in enumerate(self.tokens):
            numbers = np.flatnonzero(tokens)
            if len(numbers) > SAMPLED_PACKS:  # In a hundred stretches, so as to read few pages of the index.
                starts = np.linspace(0, len(numbers) - SAMPLED_PACKS // 100, 100, dtype=int)
                numbers = numbers[(starts[:, None] + np.arange(SAMPLED_PACKS // 100)).ravel()]
            refs += [PackRef(source, number) for number in numbers.tolist()]
            counts.append(self._counts(source, numbers))
        return refs, np.concatenate(counts)

    def typical(self) -> Counts:
        return Counts(*self._sample[1].mean(axis=0).round().astype(int).tolist())

    def largest(self) -> Counts:
        return Counts(*self._sample[1].max(axis=0).tolist())

    def heaviest(self, skipped: Collection[PackRef]) -> PackRef | None:
        refs, counts = self._sample[0], Counts(*self._sample[1].T)
        by_weight = (refs[i] for i in np.argsort(-(counts.computed_tokens + counts.image_tokens), kind="stable"))
        return next((ref for ref in by_weight if ref not in skipped), None)

    def _kept(self, column: np.ndarray) -> np.ndarray:
        return sum((column[:, c] for c in self._columns), np.zeros(len(column), column.dtype))

    def _counts(self, source: int, numbers: np.ndarray) -> np.ndarray:
        """Exact with all objectives or with one. With some, what they share is counted up to the whole pack's size."""
        columns = (self.sources[source].index[name][numbers].astype(np.int64) for name in Counts._fields)
        return np.stack([np.minimum(self._kept(column), column[:, WHOLE]) for column in columns], axis=1)
