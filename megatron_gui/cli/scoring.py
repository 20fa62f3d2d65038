"""The commands that score models."""

import gc
import json
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from data_prep.errors import InputError
from megatron_gui.cli.options import AsJson, Settings, pairs, show

if TYPE_CHECKING:
    from megatron_gui.evaluation.results import Result

OWN = "the model's"


def eval_(
    benchmark: Annotated[
        str, Argument(help="Such as screenspot_pro, android_control or miniwob; see docs/evaluation.md.")
    ],
    data: Annotated[Path | None, Option(help="The benchmark's own file or folder.")] = None,
    model: Annotated[str | None, Option(help="An export, a run, a checkpoint or a Hub name.")] = None,
    predictions: Annotated[Path | None, Option(help="Score this file instead of a model.")] = None,
    out: Annotated[Path | None, Option(help="Keeps the answers and scores.", show_default="in evals/")] = None,
    images: Annotated[Path | None, Option(help="The folder that the image paths start from.")] = None,
    settings: Settings = None,
    name: Annotated[str | None, Option(help="For `compare`.", show_default=OWN)] = None,
    server: Annotated[str | None, Option(help="Ask this OpenAI-compatible URL, which serves --model.")] = None,
    served_name: Annotated[str | None, Option(help="The model's name there, if it has several.")] = None,
    dialect: Annotated[str | None, Option(show_default=OWN)] = None,
    max_image_tokens: Annotated[int | None, Option(min=1, show_default=OWN)] = None,
    max_new_tokens: Annotated[int, Option(min=1)] = 512,
    batch: Annotated[int, Option(min=1, help="Generated together, or requests in flight.")] = 16,
    every_checkpoint: Annotated[bool, Option("--every-checkpoint", help="Of the run at --model.")] = False,
    wandb: Annotated[bool, Option("--wandb", help="Add the scores to the run's W&B run.")] = False,
    as_json: AsJson = False,
) -> None:
    """Score a model, or its saved predictions, on a benchmark. Running it again asks only what is missing."""
    from megatron_gui.evaluation.policy import Setup
    from megatron_gui.evaluation.run import Request, score_model, score_predictions

    gc.set_threshold(100_000)  # Every case stays alive to the end, so frequent collections only cost time.
    request = Request(benchmark, data, images, pairs("--set", settings), name, sys.stderr.isatty())
    if predictions and not (model or server or every_checkpoint or wandb):
        return _show(score_predictions(request, predictions, out), as_json)
    if predictions or not model:
        raise InputError("give either --model, or --predictions alone")
    if every_checkpoint and server:
        raise InputError("--every-checkpoint cannot use --server, which serves only one")
    models, results = [model], []
    if every_checkpoint or wandb:
        from megatron_gui.evaluation import tracking

        models = list(map(str, tracking.checkpoints(Path(model))))[0 if every_checkpoint else -1 :]
    for path in models:
        setup = Setup(path, server, served_name, dialect, max_image_tokens, max_new_tokens, batch)
        result, folder = score_model(request, setup, out / Path(path).name if out and every_checkpoint else out)
        _show(result, as_json, folder)
        results.append(result)
    if wandb:
        tracking.log_results(Path(model), results, lambda warning: print(warning, file=sys.stderr))


def compare(
    results: Annotated[
        list[Path], Argument(help="Folders that `eval` wrote, or that hold them. The first is the baseline.")
    ],
    plot: Annotated[Path | None, Option(help="Draw score against training tokens in this PNG, SVG or PDF.")] = None,
    as_json: AsJson = False,
) -> None:
    """Put several results in one table, with paired differences and 95% intervals."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    from megatron_gui.evaluation import compare

    rows = compare.compare(results)
    if as_json:
        print(json.dumps([row._asdict() for row in rows], indent=2, ensure_ascii=False))
    else:
        table = Table("benchmark", "model", "step", "tokens", "score (%)", "seeds", "against the first", box=None)
        for row in rows:
            seeds = " ".join(f"{100 * score:.1f}" for score in row.seeds) if len(row.seeds) > 1 else ""
            gap = (
                ""
                if row.difference is None
                else f"{100 * row.difference:+.1f} ± {100 * (row.difference_margin or 0):.1f}"
            )
            progress = (f"{count:,}" if count else "" for count in (row.step, row.tokens))
            table.add_row(
                *map(
                    Text,
                    (row.benchmark, row.name, *progress, f"{100 * row.score:.1f} ± {100 * row.margin:.1f}", seeds, gap),
                )
            )
        Console(width=None if sys.stdout.isatty() else 200).print(table)
    if plot:
        compare.plot(rows, plot)


def _show(result: "Result", as_json: bool, folder: Path | None = None) -> None:
    values: dict[str, Any] = {"model": result.name, **({"step": result.step} if result.step else {}), **result.summary}
    if not as_json:
        values["interval"] = "{low:.3f} to {high:.3f}".format(**values["interval"])
        values |= {
            kind: {name: f"{part['accuracy']:.3f} of {part['total']:,}" for name, part in parts.items()}
            for kind, parts in values.pop("breakdown").items()
        }
    show(values | ({"folder": str(folder)} if folder else {}), as_json)
