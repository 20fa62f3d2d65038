"""`pack`: record files to a folder of shards, with its index and manifest."""

import hashlib
from collections.abc import Mapping, Sequence
from pathlib import Path
from urllib.parse import quote

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_json, write_text
from data_prep.jobs.locations import is_local
from data_prep.jobs.lock import own_folder
from data_prep.jobs.runner import LOCAL, Runner
from data_prep.records.jsonl import record_files
from data_prep.records.rejects import rejects_folder
from data_prep.records.schema import Objective
from data_prep.records.units import plan_units
from data_prep.samples.dialects import DEFAULT_DIALECT, History, get_dialect
from data_prep.samples.model_folder import fetch_model, settings_folder, trained_settings
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards import DEFAULT_SEQ_LEN
from data_prep.shards.index import column_path, write_index
from data_prep.shards.manifest import MANIFEST, UNITS, Manifest, PackSettings
from data_prep.shards.writer import ShardWriter


def build_shards(
    sources: Sequence[Path],
    out: Path,
    model: str,
    seq_len: int = DEFAULT_SEQ_LEN,
    max_image_tokens: int | None = None,
    dialect: str | None = None,
    history: History | None = None,
    rates: Mapping[Objective, float] | None = None,
    runner: Runner = LOCAL,
    overwrite: bool = False,
) -> Manifest:
    """Pack `sources`, doing only what is missing or whose inputs or settings changed."""
    files, folder = record_files(sources), settings_folder(fetch_model(model))
    settings = pack_settings(folder, seq_len, max_image_tokens, dialect, history or History(), rates or {})
    units = plan_units(files)
    if not units:
        raise InputError(f"found no records in {', '.join(map(str, sources))}")
    with own_folder(out, UNITS, "a folder of shards"):
        _begin(out, files, overwrite)
        writer = ShardWriter(out, folder, settings, runner.threads(len(units)))
        logs = out / UNITS if is_local(out) else Path("slurm-logs", quote(str(out), safe=""))
        shards = list(runner.map(writer.write, units, "packing", logs))
        _remove_leftovers(out, {unit.name for unit in units})
        write_index(out, [writer.rows_path(unit.name) for unit in units], sum(shard.packs for shard in shards))
        # With this copy, they can be read without the model.
        write_text(out / "tokenizer.json", (folder / "tokenizer.json").read_text(encoding="utf-8"))
        digest = hashlib.sha256(b"".join(column_path(out, name).read_bytes() for name in ("crc32", "size")))
        manifest = Manifest(**dict(settings), model=model, digest=digest.hexdigest()[:16], shards=shards)
        write_json(out / MANIFEST, manifest.model_dump())
    return manifest


def pack_settings(
    folder: Path,
    seq_len: int,
    max_image_tokens: int | None,
    dialect: str | None,
    history: History,
    rates: Mapping[Objective, float],
) -> PackSettings:
    """What is not given stays as the model was trained, if it was trained here, and is otherwise the dialect's own."""
    tokenizer, trained = ChatTokenizer(folder), trained_settings(folder)
    dialect = dialect or trained.get("dialect", DEFAULT_DIALECT)
    usual = History(**trained.get("history", {})) if dialect == trained.get("dialect") else get_dialect(dialect).history
    resize = ResizeRule(**trained["resize"]) if "resize" in trained else ResizeRule.of_processor(folder)
    return PackSettings(
        tokenizer=tokenizer.fingerprint,
        default_system=tokenizer.default_system,
        dialect=dialect,
        history=usual.model_copy(update=history.model_dump(exclude_none=True)),
        rates={objective: rate for objective, rate in sorted(rates.items()) if rate != 1},
        resize=resize if trained and not max_image_tokens else resize.for_packing(max_image_tokens),
        seq_len=seq_len,
    )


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
