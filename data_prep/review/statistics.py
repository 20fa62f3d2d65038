"""`inspect`: what a folder of shards or of records holds."""

from pathlib import Path
from typing import Any

from data_prep.jobs.runner import LOCAL, Runner
from data_prep.records.rejects import read_rejects
from data_prep.records.schema import OBJECTIVES
from data_prep.review.records import by_reason, most_common, record_statistics
from data_prep.shards.index import WHOLE
from data_prep.shards.reader import Shards, holds_shards


def statistics(
    path: Path, model: str | None = None, max_image_tokens: int | None = None, runner: Runner = LOCAL
) -> dict[str, Any]:
    if holds_shards(path):
        return shard_statistics(Shards(path))
    return record_statistics(path, model, max_image_tokens, runner)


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
        "rejects_by_reason": most_common(by_reason(read_rejects(shards.folder))),
        "distinct_images": distinct,
        "tower_passes_per_image": sums["images"][WHOLE] / max(1, distinct),
        "tiny_targets": sum(shard.tiny_targets for shard in manifest.shards),
        "seq_len": manifest.seq_len,
        "max_image_tokens": manifest.resize.max_pixels // manifest.resize.unit**2,
        "dialect": manifest.dialect,
        "history": manifest.history.model_dump(exclude_none=True),
        "rates": manifest.rates,
        "objectives": {
            objective: {name: sums[name][column] for name in ("samples", "tokens", "supervised_tokens")}
            for column, objective in enumerate(OBJECTIVES)
        },
    }
