"""The commands that work on records and shards."""

import json
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from data_prep.records.rejects import DEFAULT_MAX_SHARE, Reject, check_share, read_rejects, rejects_folder

Out = Annotated[Path, Option(help="The folder to write.")]
MaxRejected = Annotated[float, Option(min=0, max=1, help="Fail if a larger share of the records is rejected.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
SHOWN_REJECTS = 10


def import_(
    format: Annotated[str, Argument(help="agentnetbench, aitz or sharegpt.")],
    source: Annotated[Path, Argument(help="The dataset's file or folder.")],
    out: Out,
    images: Annotated[Path | None, Option(help="The folder that the dataset's image paths start from.")] = None,
    max_rejected: MaxRejected = DEFAULT_MAX_SHARE,
) -> None:
    """Convert a public dataset to records."""
    from data_prep.importers.run import import_dataset

    path, records, rejects = import_dataset(format, source, out, images)
    print(f"{records} records in {path}")
    _show_rejects(rejects, len(rejects), out)
    check_share(len(rejects), records, max_rejected, out)


def pack(
    sources: Annotated[list[Path], Argument(help="Files of records, or folders of them.")],
    out: Out,
    model: Annotated[str, Option(help="The model's folder or Hub name, for its tokenizer and pixel limits.")],
    seq_len: Annotated[
        int, Option(min=16, max=2**20, help="The most tokens that the decoder runs for a pack.")
    ] = 32_768,
    max_image_tokens: Annotated[
        int | None, Option(min=1, help="Shrink larger images.", show_default="the model's limit, at most 4096")
    ] = None,
    workers: Annotated[int | None, Option(min=1, show_default="all cores")] = None,
    max_rejected: MaxRejected = DEFAULT_MAX_SHARE,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace shards that were made from other files.")] = False,
) -> None:
    """Tokenize records and pack them into shards. Running it again does only what is missing or changed."""
    from rich.progress import track

    from data_prep.review.statistics import statistics
    from data_prep.shards.build import build_shards

    build_shards(
        sources,
        out,
        model,
        seq_len,
        max_image_tokens,
        workers=workers,
        overwrite=overwrite,
        progress=lambda shards, total: track(shards, "packing", total, disable=not sys.stdout.isatty()),
    )
    summary = statistics(out)
    show(summary)
    _show_rejects(read_rejects(out), summary["rejected"], out)
    check_share(summary["rejected"], summary["records"], max_rejected, out)


def unpack(
    shards: Path,
    out: Out,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing samples.jsonl.")] = False,
) -> None:
    """Write every sample as a chat record, for other trainers and for checking."""
    from data_prep.shards.unpack import unpack

    print(f"{unpack(shards, out, overwrite)} samples in {out / 'samples.jsonl'}")


def inspect(path: Annotated[Path, Argument(help="Shards or records.")], as_json: AsJson = False) -> None:
    """Print statistics."""
    from data_prep.review.statistics import statistics

    show(statistics(path), as_json)


def show(values: dict[str, Any], as_json: bool = False, indent: str = "") -> None:
    if as_json:
        print(json.dumps(values, indent=2, ensure_ascii=False))
        return
    for name, value in values.items():
        if isinstance(value, dict):
            print(f"{indent}{name}")
            show(value, indent=indent + "  ")
        else:
            text = f"{value:,.3f}" if isinstance(value, float) else f"{value:,}" if type(value) is int else value
            print(f"{indent + name:<27} {text}")


def _show_rejects(rejects: Iterable[Reject], count: int, out: Path) -> None:
    for reject in islice(rejects, SHOWN_REJECTS):
        print(f"rejected {reject}", file=sys.stderr)
    if count:
        print(f"{count} rejected in all, listed in {rejects_folder(out)}", file=sys.stderr)
