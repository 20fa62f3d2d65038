"""`inspect`: what a folder of shards or of records holds."""

from collections import Counter
from pathlib import Path
from typing import Any

from data_prep.records.jsonl import read_lines, record_files
from data_prep.records.schema import OBJECTIVES, Screen, Trajectory
from data_prep.shards.index import WHOLE
from data_prep.shards.manifest import MANIFEST
from data_prep.shards.reader import Shards
from data_prep.shards.writer import UNITS


def statistics(path: Path) -> dict[str, Any]:
    is_shards = (path / MANIFEST).exists() or (path / UNITS).exists()
    return shard_statistics(Shards(path)) if is_shards else record_statistics(path)


def shard_statistics(shards: Shards) -> dict[str, Any]:
    manifest = shards.manifest
    names = ("samples", "tokens", "computed_tokens", "supervised_tokens", "images")
    sums = {name: shards.index[name].sum(axis=0, dtype="u8").tolist() for name in names}
    distinct = sum(shard.distinct_images for shard in manifest.shards)
    return {
        "packs": len(shards),
        **{name: sums[name][WHOLE] for name in names[:4]},
        "fill": sums["computed_tokens"][WHOLE] / max(1, len(shards) * manifest.seq_len),
        "records": sum(shard.records for shard in manifest.shards),
        "rejected": sum(shard.rejected for shard in manifest.shards),
        "distinct_images": distinct,
        "tower_passes_per_image": sums["images"][WHOLE] / max(1, distinct),
        "tiny_targets": sum(shard.tiny_targets for shard in manifest.shards),
        "seq_len": manifest.seq_len,
        "max_image_tokens": manifest.resize.max_pixels // manifest.resize.unit**2,
        "dialect": manifest.dialect,
        "objectives": {
            objective: {name: sums[name][column] for name in ("samples", "tokens", "supervised_tokens")}
            for column, objective in enumerate(OBJECTIVES)
        },
    }


def record_statistics(path: Path) -> dict[str, Any]:
    totals = Counter(records=0, rejected=0, steps=0, elements=0)
    kinds, platforms, actions = Counter[str](), Counter[str](), Counter[str]()
    for file in record_files([path]):
        for line in read_lines(file):
            try:
                record = line.record()
            except ValueError:
                totals["rejected"] += 1
                continue
            totals["records"] += 1
            kinds[type(record).__name__.lower()] += 1
            platforms[record.platform or "unknown"] += 1
            if isinstance(record, Trajectory):
                totals["steps"] += len(record.steps)
                actions.update(step.action.type for step in record.steps)
            elif isinstance(record, Screen):
                totals["elements"] += len(record.elements)
    return {**totals, "kinds": dict(kinds), "platforms": dict(platforms), "actions": dict(actions.most_common())}
