"""`pack`: record files to a folder of shards, with its index and manifest."""

import hashlib
import shutil
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_json, write_text
from data_prep.jobs.lock import own_folder
from data_prep.jobs.pool import run_units
from data_prep.records.jsonl import record_files
from data_prep.records.rejects import rejects_folder
from data_prep.samples.dialects import DEFAULT_DIALECT, get_dialect
from data_prep.samples.model_folder import fetch_model, settings_folder
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.index import column_path, write_index
from data_prep.shards.manifest import MANIFEST, Manifest, PackSettings, ShardSummary
from data_prep.shards.units import plan_units
from data_prep.shards.writer import UNITS, ShardWriter

DEFAULT_SEQ_LEN = 32_768

Progress = Callable[[Iterable[ShardSummary], int], Iterable[ShardSummary]]


def build_shards(
    sources: Sequence[Path],
    out: Path,
    model: str,
    seq_len: int = DEFAULT_SEQ_LEN,
    max_image_tokens: int | None = None,
    dialect: str = DEFAULT_DIALECT,
    workers: int | None = None,
    overwrite: bool = False,
    progress: Progress = lambda shards, _total: shards,
) -> Manifest:
    """Pack `sources`, doing only what is missing or whose inputs or settings changed."""
    files = record_files(sources)
    get_dialect(dialect)
    folder = settings_folder(fetch_model(model))
    tokenizer = ChatTokenizer(folder)
    settings = PackSettings(
        tokenizer=tokenizer.fingerprint,
        default_system=tokenizer.default_system,
        dialect=dialect,
        resize=ResizeRule.of_processor(folder).for_packing(max_image_tokens),
        seq_len=seq_len,
    )
    units = plan_units(files)
    if not units:
        raise InputError(f"found no records in {', '.join(map(str, sources))}")
    with own_folder(out, UNITS, "a folder of shards"):
        _begin(out, files, overwrite)
        writer = ShardWriter(out, folder, settings)
        shards = list(progress(run_units(writer.write, units, workers), len(units)))
        _remove_leftovers(out, {unit.name for unit in units})
        write_index(out, [writer.rows_path(unit.name) for unit in units], sum(shard.packs for shard in shards))
        shutil.copyfile(folder / "tokenizer.json", out / "tokenizer.json")  # To read them without the model.
        digest = hashlib.sha256(b"".join(column_path(out, name).read_bytes() for name in ("crc32", "size")))
        manifest = Manifest(**dict(settings), model=model, digest=digest.hexdigest()[:16], shards=shards)
        write_json(out / MANIFEST, manifest.model_dump())
    return manifest


def _begin(out: Path, files: Sequence[Path], overwrite: bool) -> None:
    """Go on only if that loses no shards. Without its manifest, no trainer opens it half done."""
    listing = out / UNITS / "sources.txt"
    names = {str(path) for path in files}
    if listing.exists():
        dropped = sorted(set(listing.read_text(encoding="utf-8").splitlines()) - names)
        if dropped and not overwrite:
            raise InputError(
                f"{out} holds shards of {dropped[0]}, which is not among these sources. Name it too, choose "
                "another --out, or replace those shards with --overwrite"
            )
    write_text(listing, "\n".join(sorted(names)))
    (out / MANIFEST).unlink(missing_ok=True)


def _remove_leftovers(out: Path, names: set[str]) -> None:
    for folder, pattern in ((out, "shard-*.tar"), (out / UNITS, "shard-*"), (rejects_folder(out), "shard-*.jsonl")):
        for path in folder.glob(pattern):
            if path.stem not in names:
                path.unlink()
