"""Pack one unit of records into one shard."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.jobs.atomic import replacing
from data_prep.jobs.markers import Watched, once
from data_prep.records.rejects import Reject, write_rejects
from data_prep.records.targets import tiny_targets
from data_prep.records.units import Unit, rejecting
from data_prep.samples.tokens import ChatTokenizer, Sample
from data_prep.shards.binning import fill_packs
from data_prep.shards.codec import END_OF_TAR, to_tar_bytes
from data_prep.shards.index import ROW, index_row
from data_prep.shards.manifest import UNITS, PackSettings, ShardSummary
from data_prep.shards.pack import Pack
from data_prep.shards.pictures import PictureStore
from data_prep.shards.sharing import share_prefixes


class ShardWriter(NamedTuple):
    out: Path
    model: Path
    settings: PackSettings
    threads: int = 1

    def rows_path(self, name: str) -> Path:
        return self.out / UNITS / f"{name}.npy"

    def write(self, unit: Unit) -> ShardSummary:
        shard, inputs = self.out / f"{unit.name}.tar", (self.settings.model_dump_json(), unit.digest)
        marker, outputs = self.out / UNITS / f"{unit.name}.json", (shard, self.rows_path(unit.name))
        return once(marker, inputs, outputs, ShardSummary, partial(self._write, unit, shard))

    def _write(self, unit: Unit, shard: Path, watched: Watched) -> ShardSummary:
        with tempfile.TemporaryDirectory() as folder:
            store = PictureStore(self.settings.resize, Path(folder), watched)
            samples, rejects, tiny = self._read(unit, store)
            packs = fill_packs(share_prefixes(samples, self.settings.seq_len), self.settings.seq_len)
            with replacing(shard) as scratch:
                rows = np.array(list(_write_tar(scratch, unit.name, packs, store)), ROW)
        with replacing(self.rows_path(unit.name)) as scratch, scratch.open("wb") as file:
            np.save(file, rows)
        write_rejects(self.out, unit.name, rejects)
        return ShardSummary(
            name=unit.name,
            packs=len(rows),
            records=sum(stretch.lines for stretch in unit.stretches) - len(rejects),
            rejected=len(rejects),
            distinct_images=len({picture for sample in samples for picture in sample.span.pictures}),
            tiny_targets=tiny,
        )

    def _read(self, unit: Unit, store: PictureStore) -> tuple[list[Sample], list[Reject], int]:
        maker = self.settings.sample_maker(_tokenizer(self.model, self.settings.model_dump_json()))
        samples: list[Sample] = []
        rejects: list[Reject] = []
        entries, tiny = list(unit.records(rejects)), 0
        store.check((path for entry in entries for path in entry.images), self.threads)
        for entry in entries:
            with rejecting(entry.line, rejects):
                pictures = [store.picture(path) for path in entry.images]
                samples += maker.samples(entry.record, pictures)
                tiny += tiny_targets(entry.record, [picture.size for picture in pictures])
        return samples, unit.in_order(rejects), tiny


@cache
def _tokenizer(model: Path, _settings: str) -> ChatTokenizer:
    """Loaded once a worker. The settings are in the key because the folder may change between calls."""
    return ChatTokenizer(model)


def _write_tar(path: Path, name: str, packs: Iterable[Pack], store: PictureStore) -> Iterator[tuple[object, ...]]:
    with path.open("wb") as file:
        for number, pack in enumerate(packs):
            images = {picture.name: store.content(picture) for picture in pack.pictures}
            content = to_tar_bytes(Pack(pack.groups, images), key=f"{name}-{number:05d}")
            yield index_row(pack, file.tell(), len(content), zlib.crc32(content))
            file.write(content)
        file.write(END_OF_TAR)
