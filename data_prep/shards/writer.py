"""Pack one unit of records into one shard."""

import tempfile
import zlib
from collections.abc import Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from data_prep.errors import reason
from data_prep.jobs.atomic import replacing, write_text
from data_prep.records.rejects import Reject, write_rejects
from data_prep.records.schema import Record, Screen, Trajectory
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import get_dialect
from data_prep.samples.objectives import SampleMaker
from data_prep.samples.tokens import ChatTokenizer, Sample
from data_prep.shards.binning import fill_packs
from data_prep.shards.codec import END_OF_TAR, to_tar_bytes
from data_prep.shards.index import ROW, index_row
from data_prep.shards.manifest import PackSettings, ShardSummary
from data_prep.shards.pack import Pack
from data_prep.shards.pictures import PictureStore, file_state
from data_prep.shards.sharing import share_prefixes
from data_prep.shards.units import Unit

TINY_TARGET_PIXELS = 4
UNITS = "units"


class Marker(BaseModel):
    """Written last. It holds what the shard was made from, so that a rerun can tell whether it is current."""

    settings: PackSettings
    lines: str
    files: dict[str, tuple[int, int] | None]
    shard: tuple[int, int] | None
    summary: ShardSummary


class ShardWriter(NamedTuple):
    out: Path
    model: Path
    settings: PackSettings

    def rows_path(self, name: str) -> Path:
        return self.out / UNITS / f"{name}.npy"

    def write(self, unit: Unit) -> ShardSummary:
        shard, marker_path = self.out / f"{unit.name}.tar", self.out / UNITS / f"{unit.name}.json"
        if marker_path.exists():
            marker = Marker.model_validate_json(marker_path.read_bytes())
            same = (marker.settings, marker.lines, marker.shard) == (self.settings, unit.digest, file_state(shard))
            if same and all(file_state(Path(path)) == state for path, state in marker.files.items()):
                return marker.summary
            marker_path.unlink()

        with tempfile.TemporaryDirectory() as scratch:
            store = PictureStore(self.settings.resize, Path(scratch))
            samples, rejects, tiny_targets = self._read(unit, store)
            packs = fill_packs(share_prefixes(samples, self.settings.seq_len), self.settings.seq_len)
            with replacing(shard) as partial:
                rows = np.array(list(_write_tar(partial, unit.name, packs, store)), ROW)
        with replacing(self.rows_path(unit.name)) as partial, partial.open("wb") as file:
            np.save(file, rows)
        write_rejects(self.out, unit.name, rejects)

        summary = ShardSummary(
            name=unit.name,
            packs=len(rows),
            records=sum(stretch.lines for stretch in unit.stretches) - len(rejects),
            rejected=len(rejects),
            distinct_images=len({picture for sample in samples for picture in sample.span.pictures}),
            tiny_targets=tiny_targets,
        )
        marker = Marker(
            settings=self.settings, lines=unit.digest, files=store.states, shard=file_state(shard), summary=summary
        )
        write_text(marker_path, marker.model_dump_json())
        return summary

    def _read(self, unit: Unit, store: PictureStore) -> tuple[list[Sample], list[Reject], int]:
        tokenizer = _tokenizer(self.model, self.settings.model_dump_json())
        maker = SampleMaker(get_dialect(self.settings.dialect), tokenizer, self.settings.seq_len)
        samples: list[Sample] = []
        rejects, tiny_targets = [], 0
        for line in unit.lines():
            try:
                record = line.record()
                pictures = [store.add(line.path.parent / image) for image in record.images]
                samples += maker.samples(record, pictures)
            except ValueError as error:
                rejects.append(Reject(file=str(line.path), line=line.number, reason=reason(error)))
            else:
                tiny_targets += _tiny_targets(record, pictures)
        return samples, rejects, tiny_targets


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


def _tiny_targets(record: Record, pictures: Sequence[Picture]) -> int:
    """How many labelled boxes the resize leaves too small to point at."""
    match record:
        case Trajectory():
            boxes = [(step.action.box, picture.size) for step, picture in zip(record.steps, pictures, strict=True)]
        case Screen():
            boxes = [(element.box, pictures[0].size) for element in record.elements]
        case _:
            boxes = []
    sides = (min((box.x2 - box.x1) * size.width, (box.y2 - box.y1) * size.height) for box, size in boxes if box)
    return sum(side < TINY_TARGET_PIXELS for side in sides)
