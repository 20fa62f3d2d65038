"""Cases' scores as one result: the benchmark's own mean with its interval, and the breakdowns."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import takewhile
from statistics import fmean
from typing import Any, NamedTuple

import numpy as np

from data_prep.records.stored import Versioned
from data_prep.review.intervals import wilson
from megatron_gui.evaluation.benchmarks.base import Scores

RESULT = "result.json"


class Scored(NamedTuple):
    id: str
    scores: Scores
    weight: float
    episode: str
    groups: Mapping[str, Sequence[str]]


class Result(Versioned):
    """`result.json`. The last four lists have one entry a case, for paired comparisons."""

    name: str
    benchmark: str
    options: dict[str, str]
    step: int | None = None
    tokens: int | None = None
    summary: dict[str, Any]
    ids: list[str]
    scores: list[float]
    weights: list[float]
    episodes: list[str]


def mean_and_error(values: Sequence[float], weights: Sequence[float], episodes: Sequence[str]) -> tuple[float, float]:
    """The standard error takes whole episodes as the independent draws, since steps of one fail together."""
    shares, (_, numbers) = np.array(weights) / sum(weights), np.unique(episodes, return_inverse=True)
    mean = float(shares @ np.array(values, float))
    residuals = np.bincount(numbers, shares * (np.array(values, float) - mean))
    return mean, float(np.sqrt(np.square(residuals).sum() * len(residuals) / max(1, len(residuals) - 1)))


def summarise(cases: Sequence[Scored], episodes: bool) -> dict[str, Any]:
    values = [float(case.scores["accuracy"]) for case in cases]
    mean, error = mean_and_error(values, [case.weight for case in cases], [case.episode for case in cases])
    # Wilson's interval, for the number of independent cases that would give this error.
    draws = len({case.episode for case in cases})
    if 0 < mean < 1 and error > 1e-12 and (draws < len(cases) or set(values) - {0, 1} or _is_weighted(cases)):
        draws = min(len(cases), round(mean * (1 - mean) / error**2)) or 1
    summary: dict[str, Any] = {"correct": values.count(1), "total": len(cases), "accuracy": _mean(cases, "accuracy")}
    summary["interval"] = dict(zip(("low", "high"), wilson(mean * draws, draws), strict=True))
    for name in dict.fromkeys(name for case in cases for name in case.scores):
        summary[name] = _mean(cases, name)
    if episodes:
        summary |= _whole_episodes(cases)
    members: dict[str, dict[str, list[Scored]]] = defaultdict(lambda: defaultdict(list))
    for case in cases:
        for kind, names in case.groups.items():
            for name in names:
                members[kind][name].append(case)
    summary["breakdown"] = {
        kind: {name: {"total": len(some), "accuracy": _mean(some, "accuracy")} for name, some in sorted(parts.items())}
        for kind, parts in members.items()
    }
    return summary


def _is_weighted(cases: Sequence[Scored]) -> bool:
    return len({case.weight for case in cases}) > 1


def _mean(cases: Sequence[Scored], name: str) -> float:
    counted = [case for case in cases if name in case.scores]
    return fmean(
        [case.scores[name] for case in counted], [case.weight for case in counted] if _is_weighted(counted) else None
    )


def _whole_episodes(cases: Sequence[Scored]) -> dict[str, float]:
    steps = defaultdict(list)
    for case in cases:
        steps[case.episode].append(case.scores["accuracy"] == 1)
    progress = [len(list(takewhile(bool, right))) / len(right) for right in steps.values()]
    return {"episode_success": fmean(share == 1 for share in progress), "goal_progress": fmean(progress)}
