"""The commands that work on records and shards."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from data_prep.records.rejects import DEFAULT_MAX_SHARE, check_share, read_rejects, rejects_folder
from data_prep.shards import DEFAULT_SEQ_LEN
from megatron_gui.cli.options import (
    AsJson,
    MaxRejected,
    Out,
    Settings,
    Slurm,
    Workers,
    make_runner,
    pairs,
    show,
    show_rejects,
)

Sources = Annotated[list[Path], Argument(help="Files of records, or folders of them.")]
MaxImageTokens = Annotated[
    int | None, Option(min=1, help="Shrink larger images.", show_default="the model's limit, at most 4096")
]
AS_TRAINED = "the model's, or else the dialect's"


def import_(
    format: Annotated[str, Argument(help="Such as wildgui, agentnet, aguvis or sharegpt; docs/importing.md has all.")],
    source: Annotated[Path, Argument(help="The dataset's file or folder.")],
    out: Out,
    images: Annotated[Path | None, Option(help="The folder that the dataset's image paths start from.")] = None,
    settings: Settings = None,
    workers: Workers = None,
    slurm: Slurm = None,
    max_rejected: MaxRejected = DEFAULT_MAX_SHARE,
) -> None:
    """Convert a public dataset to records. Running it again does only what is missing or changed."""
    from data_prep.importers.run import import_dataset

    result = import_dataset(format, source, out, images, pairs("--set", settings), make_runner(workers, slurm))
    tally = result.tally
    print(f"{tally.records} records in {result.path}")
    if tally.passed_over:
        print(f"{tally.passed_over} items passed over: of another split, failed runs or refusals")
    if tally.shortened:
        print(f"{tally.shortened} items kept only in part; the reasons are in {rejects_folder(out)}")
    show_rejects(result.rejects, tally.rejected, out)
    check_share(tally.rejected, tally.accepted, max_rejected, out)


def curate(
    sources: Sources,
    out: Out,
    exclude: Annotated[
        list[Path] | None, Option(help="A benchmark's folder or records. Records that show its screens are removed.")
    ] = None,
    validation: Annotated[float, Option(min=0, max=1, help="The share of videos and episodes to set aside.")] = 0,
    workers: Workers = None,
    slurm: Slurm = None,
    max_rejected: MaxRejected = DEFAULT_MAX_SHARE,
    as_json: AsJson = False,
) -> None:
    """Remove duplicates and benchmark screens, and split off OUT/validation. The sources stay as they are."""
    from data_prep.curation.run import curate

    totals = curate(sources, out, exclude or (), validation, make_runner(workers, slurm))
    show(totals, as_json)
    check_share(totals["rejected"], sum(totals.values()) - totals["rejected"], max_rejected, out)


def pack(
    sources: Sources,
    out: Annotated[str, Option(help="The folder to write, or an fsspec URL such as s3://bucket/shards.")],
    model: Annotated[str, Option(help="The model's folder or Hub name, for its tokenizer and pixel limits.")],
    seq_len: Annotated[
        int, Option(min=16, max=2**20, help="The most tokens that the decoder runs for a pack.")
    ] = DEFAULT_SEQ_LEN,
    max_image_tokens: MaxImageTokens = None,
    dialect: Annotated[
        str | None,
        Option(help="video2gui, qwen, tongui, ui_tars or ui_tars_1.", show_default="the model's, or video2gui"),
    ] = None,
    history_images: Annotated[
        int | None, Option(min=1, help="The screenshots in a sample, with the present one.", show_default=AS_TRAINED)
    ] = None,
    history_actions: Annotated[
        int | None, Option(min=0, help="The earlier actions that a prompt tells of.", show_default=AS_TRAINED)
    ] = None,
    rate: Annotated[
        list[str] | None, Option(metavar="OBJECTIVE=SHARE", help="Keep only this share of an objective's samples.")
    ] = None,
    workers: Workers = None,
    slurm: Slurm = None,
    max_rejected: MaxRejected = DEFAULT_MAX_SHARE,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace shards that were made from other files.")] = False,
) -> None:
    """Tokenize records and pack them into shards. Running it again does only what is missing or changed."""
    from data_prep.jobs.locations import location
    from data_prep.review.statistics import statistics
    from data_prep.samples.dialects import History
    from data_prep.shards.build import build_shards
    from data_prep.shards.manifest import parse_rates

    folder, history = location(out), History(images=history_images, actions=history_actions)
    rates, runner = parse_rates(pairs("--rate", rate)), make_runner(workers, slurm)
    build_shards(sources, folder, model, seq_len, max_image_tokens, dialect, history, rates, runner, overwrite)
    summary = statistics(folder)
    show(summary)
    show_rejects(read_rejects(folder), summary["rejected"], folder)
    check_share(summary["rejected"], summary["records"], max_rejected, folder)


def unpack(
    shards: str,
    out: Out,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace an existing samples.jsonl.")] = False,
    workers: Workers = None,
) -> None:
    """Write every sample as a chat record, for other trainers and for checking."""
    from data_prep.jobs.locations import location
    from data_prep.shards.unpack import unpack

    count = unpack(location(shards), out, overwrite, make_runner(workers))
    print(f"{count} samples in {out / 'samples.jsonl'}")


def inspect(
    path: Annotated[str, Argument(help="Shards or records.")],
    model: Annotated[str | None, Option(help="For records: count tokens with this model's tokenizer.")] = None,
    max_image_tokens: MaxImageTokens = None,
    workers: Workers = None,
    as_json: AsJson = False,
) -> None:
    """Print statistics, and warnings of swapped axes or targets that are too small."""
    from data_prep.jobs.locations import location
    from data_prep.review.statistics import statistics

    show(statistics(location(path), model, max_image_tokens, make_runner(workers)), as_json)


def view(
    path: Annotated[str, Argument(help="Records, shards, or a folder that `eval` wrote.")],
    port: Annotated[int, Option(min=0, max=65535, show_default="any free one")] = 0,
    seed: Annotated[int, Option(help="Of the audit's random sample.")] = 0,
) -> None:
    """Look at records, packs, rejects and predictions in a browser, and audit a random sample."""
    from contextlib import suppress

    from data_prep.jobs.locations import location
    from data_prep.review.viewer.server import Viewer

    with Viewer(location(path), port, seed) as viewer, suppress(KeyboardInterrupt):
        print(f"Open {viewer.url} (Ctrl-C stops it)", flush=True)
        viewer.serve_forever()
