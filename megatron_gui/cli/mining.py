"""The commands that turn videos and articles into records."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from data_prep.errors import InputError
from data_prep.mining.routes import ROUTES
from data_prep.records.rejects import DEFAULT_MAX_SHARE, check_share, read_rejects
from megatron_gui.cli.options import AsJson, MaxRejected, Out, Slurm, Workers, make_runner, show, show_rejects

if TYPE_CHECKING:
    from data_prep.mining.settings import Settings

MODELS = "Models"
Sources = Annotated[list[str], Argument(help="Videos, folders, addresses, or tables in JSONL, CSV or Parquet.")]
Filter = Annotated[str, Argument(help="metadata or quality.")]
Config = Annotated[Path | None, Option(help="A YAML file of settings; see docs/mining.md.")]
Overrides = Annotated[list[str] | None, Option("--set", metavar="KEY=VALUE", help="One setting. May be repeated.")]
Server = Annotated[
    str | None, Option(help="Use this OpenAI-compatible address, not Gemini. Needs --model.", rich_help_panel=MODELS)
]
Model = Annotated[str | None, Option(help="The annotator's model id.", rich_help_panel=MODELS)]
Price = Annotated[
    tuple[float, float] | None,
    Option(metavar="INPUT OUTPUT", help="Dollars for a million tokens.", rich_help_panel=MODELS),
]
Batch = Annotated[bool, Option("--batch", help="Gemini's Batch API: half price, slower.", rich_help_panel=MODELS)]
Budget = Annotated[
    float | None, Option(min=0, help="Stop before the folder's total passes these dollars.", rich_help_panel=MODELS)
]


def mine(
    sources: Sources,
    out: Out,
    route: Annotated[str, Option(help=f"{', '.join(ROUTES)}.")] = "video2gui",
    estimate: Annotated[bool, Option("--estimate", help="Print the price and stop. Needs no key.")] = False,
    paper: Annotated[bool, Option("--paper", help="The paper's exact method, without the local scan's help.")] = False,
    select_only: Annotated[
        bool, Option("--select-only", help="Stop after the metadata filter, before any download.")
    ] = False,
    server: Server = None,
    model: Model = None,
    price: Price = None,
    batch: Batch = False,
    budget: Budget = None,
    config: Config = None,
    overrides: Overrides = None,
    workers: Workers = None,
    slurm: Slurm = None,
    max_rejected: MaxRejected = 0.25,  # Above that of `import`: models err more often than files do.
    as_json: AsJson = False,
) -> None:
    """Mine records from tutorial videos and articles. Running it again does only what is missing."""
    with _mining_extra():
        from data_prep.mining import estimate as pricing
        from data_prep.mining import run

        settings = _settings(config, overrides, server, model, price, batch, budget=budget, paper=paper or None)
        if estimate:
            show(pricing.estimate(sources, out, route, settings), as_json)
            return
        report = run.mine(sources, out, route, settings, make_runner(workers, slurm), select_only)
    show(report.summary(), as_json)
    if rejected := report.tally.counts["rejected"]:
        show_rejects(read_rejects(out), rejected, out)
    report.check(max_rejected, select_only)


def label(
    filter: Filter,
    sources: Sources,
    out: Out,
    sample: Annotated[int, Option(min=1, help="How many of the sources to label.")] = 1000,
    server: Server = None,
    model: Model = None,
    price: Price = None,
    batch: Batch = False,
    budget: Budget = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Have the teacher model label a sample of videos for one of the mining filters."""
    with _mining_extra():
        from data_prep.mining.filters import labels

        settings = _settings(config, overrides, server, model, price, batch, budget=budget)
        show(labels.label(filter, sources, out, settings, sample), as_json)


def distill(
    filter: Filter,
    labels: Annotated[Path, Argument(help="The folder that `label` wrote, or its file of labels.")],
    out: Out,
    model: Annotated[
        str | None, Option(help="The student's base: a folder or Hub name.", show_default="the paper's")
    ] = None,
    epochs: Annotated[float, Option(min=0.01)] = 3,
    lr: Annotated[float, Option(min=0)] = 2e-5,
    batch: Annotated[int, Option(min=1)] = 8,
    held_out: Annotated[float, Option(min=0, max=0.9, help="The share that agreement is measured on.")] = 0.1,
    as_json: AsJson = False,
) -> None:
    """Train a student that replaces the teacher in a mining filter, and report their agreement."""
    with _mining_extra():
        from data_prep.mining.filters.distill import Recipe, distill

        show(distill(filter, labels, out, model, Recipe(epochs, lr, batch, held_out)), as_json)


def search(
    apps: Annotated[list[str], Argument(help="The applications to find tutorials about.")],
    out: Out,
    task: Annotated[list[str] | None, Option(help="A seed task. May be repeated.")] = None,
    site: Annotated[
        list[str] | None, Option(help="youtube, bilibili, or an address with {query}.", show_default="youtube")
    ] = None,
    keywords: Annotated[int, Option(min=0, help="How many more tasks a model thinks of for each application.")] = 20,
    server: Server = None,
    model: Model = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Search video sites for tutorials, as TongUI does, and write a table for `mine`."""
    with _mining_extra():
        from data_prep.mining.tongui.search import search

        settings = _settings(config, overrides, server, model)
        show(search(apps, task or [], site or ["youtube"], keywords, out, settings), as_json)


def channels(
    sources: Sources,
    out: Out,
    sample: Annotated[int, Option(min=1, help="How many of each channel's videos to judge.")] = 10,
    server: Server = None,
    model: Model = None,
    price: Price = None,
    budget: Budget = None,
    config: Config = None,
    overrides: Overrides = None,
    as_json: AsJson = False,
) -> None:
    """Judge the channels of some videos, as VideoAgentTrek does, and write the good ones' videos as a table."""
    with _mining_extra():
        from data_prep.mining.videoagenttrek.channels import channels

        show(channels(sources, out, _settings(config, overrides, server, model, price, budget=budget), sample), as_json)


def video2action(
    recordings: Annotated[list[Path], Argument(help="Folders of screen recordings with input logs.")],
    out: Out,
    workers: Workers = None,
    slurm: Slurm = None,
    max_rejected: MaxRejected = DEFAULT_MAX_SHARE,
    as_json: AsJson = False,
) -> None:
    """Write chat records that train VideoAgentTrek's event detector and parameteriser."""
    with _mining_extra():
        from data_prep.mining.videoagenttrek.samples import build_samples

        summary = build_samples(recordings, out, make_runner(workers, slurm))
    show(summary, as_json)
    show_rejects(read_rejects(out), summary["rejected"], out)
    check_share(summary["rejected"], summary["recordings"] - summary["rejected"], max_rejected, out)


def _settings(
    config: Path | None,
    overrides: list[str] | None,
    server: str | None,
    model: str | None,
    price: tuple[float, float] | None = None,
    batch: bool = False,
    **more: Any,
) -> "Settings":
    from data_prep.mining.settings import DEFAULT, load_settings

    chosen = {"backend": server and "openai", "url": server, "model": model, "batch": batch or None}
    annotator: dict[str, Any] = {name: value for name, value in chosen.items() if value is not None}
    if price:
        annotator["price"] = {"input": price[0], "output": price[1]}
    given = {name: value for name, value in more.items() if value is not None}
    return load_settings(config, overrides or (), annotators={DEFAULT: annotator}, **given)


@contextmanager
def _mining_extra() -> Iterator[None]:
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"mining needs {error.name}: pip install 'megatron-gui[mine]'") from error
