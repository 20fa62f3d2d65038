"""`compare`: several results in one table, with paired differences, and score against tokens."""

import math
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from data_prep.errors import InputError
from data_prep.jobs.atomic import replacing
from data_prep.review.intervals import Z
from megatron_gui.evaluation.results import RESULT, Result, mean_and_error

SEED = re.compile(r"[-_ ]?seed[-_=]?\d+", re.IGNORECASE)


class Row(NamedTuple):
    benchmark: str
    name: str
    step: int | None
    tokens: int | None
    score: float
    margin: float  # Half of the 95% interval.
    seeds: list[float]
    difference: float | None  # From the benchmark's first row, if both answered the same cases.
    difference_margin: float | None


def compare(paths: Sequence[Path]) -> list[Row]:
    """Results whose names differ only in `seedN` are pooled into one row."""
    tables: dict[str, dict[tuple[str, int | None], list[Result]]] = defaultdict(lambda: defaultdict(list))
    files = list(dict.fromkeys(file.resolve() for path in paths for file in _files(path)))
    for result in sorted(map(Result.load, files), key=_Order()):
        options = (value for key, value in result.options.items() if key in ("protocol", "level"))
        tables[" ".join([result.benchmark, *options])][SEED.sub("", result.name), result.step].append(result)
    rows = []
    for benchmark, table in tables.items():
        first = next(iter(table.values()))
        for (name, step), runs in table.items():
            if len({run.name for run in runs}) < len(runs) or any(run.ids != runs[0].ids for run in runs):
                raise InputError(f"two {benchmark} results are called {name}; give each its own with `eval --name`")
            paired = runs is not first and runs[0].ids == first[0].ids
            difference = _estimate(runs, first) if paired else (None, None)
            seeds = [run.summary["accuracy"] for run in runs]
            rows.append(Row(benchmark, name, step, runs[0].tokens, *_estimate(runs, []), seeds, *difference))
    return rows


def plot(rows: Sequence[Row], path: Path) -> None:
    from matplotlib.figure import Figure

    curves: dict[str, dict[str, list[Row]]] = defaultdict(lambda: defaultdict(list))
    for row in sorted((row for row in rows if row.tokens), key=lambda row: row.tokens or 0):
        curves[row.benchmark][row.name].append(row)
    if not curves:
        raise InputError("no result has a count of tokens, which only runs and their exports record")
    figure = Figure((6 * len(curves), 4), layout="constrained")
    for axes, (benchmark, lines) in zip(figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True):
        for name, points in lines.items():
            tokens, scores, margins = np.array([(row.tokens, 100 * row.score, 100 * row.margin) for row in points]).T
            axes.errorbar(tokens, scores, margins, marker="o", capsize=3, label=name.replace("$", r"\$"))
        axes.set(title=benchmark, xlabel="training tokens", ylabel="score (%)", xscale="log")
        axes.legend()
    with replacing(path) as scratch:
        figure.savefig(scratch, format=path.suffix.removeprefix(".") or "png")


class _Order(dict[str, int]):
    """Names as they were given, and each one's steps rising."""

    def __call__(self, result: Result) -> tuple[int, int]:
        return self.setdefault(SEED.sub("", result.name), len(self)), result.step or 0


def _estimate(runs: list[Result], baseline: list[Result]) -> tuple[float, float]:
    """The error counts which cases were drawn and, where there are several seeds, how the seeds differ."""
    scores = np.mean([run.scores for run in runs], 0) - (
        np.mean([run.scores for run in baseline], 0) if baseline else 0
    )
    mean, error = mean_and_error(scores.tolist(), runs[0].weights, runs[0].episodes)
    sides = [[run.summary["accuracy"] for run in side] for side in (runs, baseline) if len(side) > 1]
    between = sum(float(np.var(side, ddof=1)) / len(side) for side in sides)
    return mean, math.hypot(Z * error, _student(sum(len(side) - 1 for side in sides)) * math.sqrt(between))


def _student(freedom: int) -> float:
    """The 97.5% quantile of Student's t: a few seeds say little about their own spread."""
    return {1: 12.71, 2: 4.30, 3: 3.18, 4: 2.78}.get(freedom) or Z + 2.4 / max(1, freedom) + 3 / max(1, freedom) ** 2


def _files(path: Path) -> list[Path]:
    if not (found := [path] if path.is_file() else sorted(path.rglob(RESULT))):
        raise InputError(f"{path} holds no {RESULT}; `megatron-gui eval --out` writes one")
    return found
