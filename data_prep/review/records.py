"""`inspect` for records. Every line is counted; images and tokens are measured on a sample."""

import random
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from data_prep.jobs.runner import Runner
from data_prep.records.images import read_size
from data_prep.records.jsonl import record_files
from data_prep.records.rejects import Reject, read_rejects
from data_prep.records.schema import OBJECTIVES, Record, Screen, Trajectory
from data_prep.records.targets import TINY_TARGET_PIXELS, targets, tiny_targets
from data_prep.records.units import Entry, Unit, plan_units, rejecting
from data_prep.review.axes import look_swapped
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import DEFAULT_DIALECT, History, get_dialect
from data_prep.samples.model_folder import fetch_model, settings_folder
from data_prep.samples.objectives import SampleMaker
from data_prep.samples.resize import QWEN_RULE, ResizeRule
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards import DEFAULT_SEQ_LEN
from data_prep.shards.build import pack_settings

SAMPLED_RECORDS = 5_000
CHECKED_FILES = 16  # For swapped axes, the largest first.
LONGEST_LIST = 20
WORRYING_SHARE = 0.01
Counts = dict[str, Counter[Any]]


def record_statistics(path: Path, model: str | None, max_image_tokens: int | None, runner: Runner) -> dict[str, Any]:
    files, folder = record_files([path]), settings_folder(fetch_model(model)) if model else None
    units = plan_units(files, 16 * 4096)
    share = min(1.0, SAMPLED_RECORDS / max(1, sum(stretch.lines for unit in units for stretch in unit.stretches)))
    counts: Counts = defaultdict(Counter)
    for part in runner.map(partial(_count, folder, max_image_tokens, share), units, "counting", Path()):
        for name, counter in part.items():
            counts[name].update(counter)
    earlier = by_reason(read_rejects(path)) if path.is_dir() else Counter()
    totals, sample = counts["totals"], counts["sample"]
    scale = totals["records"] / max(1, sample["records"])
    largest = sorted(files, key=lambda file: -file.stat().st_size)[:CHECKED_FILES]
    swapped = zip(largest, runner.map(look_swapped, largest, "checking axes", Path()), strict=True)
    return {
        **{name: totals[name] for name in ("records", "rejected", "steps", "elements")},
        **{
            name: most_common(counts[name])
            for name in ("kinds", "platforms", "apps", "actions", "datasets", "licences")
        },
        "steps_per_trajectory": _spread(counts["lengths"]),
        "rejected_earlier": earlier.total(),
        "rejects_by_reason": most_common(counts["reasons"] + earlier),
        "sampled_records": sample["records"],
        "text_tokens": "counted" if model else "estimated; --model counts them",
        "objectives": {
            objective: {
                name: round(counts[objective][name] * scale) for name in ("samples", "tokens", "supervised_tokens")
            }
            for objective in OBJECTIVES
        },
        "tiny_targets": round(sample["tiny"] * scale),
        "warnings": [f"x and y look swapped in {file}: {why}" for file, why in swapped if why] + _warnings(counts),
    }


def by_reason(rejects: Iterable[Reject]) -> Counter[str]:
    """Reasons that differ only in a path, a quotation or a number count as one."""
    particulars = re.compile(r"(?<=image ).*?(?= (is|has) )|\S*/\S+|\[[^\]]*\]|'[^']{25,}'|(?<!\w)\d[\d.,]*(?<![.,])")
    return Counter(particulars.sub("_", reject.reason[:300]).partition("; ")[0] for reject in rejects)


def most_common(counter: Counter[str]) -> dict[str, int]:
    listed = dict(counter.most_common(LONGEST_LIST))
    return listed | ({"(others)": rest} if (rest := counter.total() - sum(listed.values())) else {})


def _count(folder: Path | None, max_image_tokens: int | None, share: float, unit: Unit) -> Counts:
    counts: Counts = defaultdict(Counter)
    rejects: list[Reject] = []
    unpackable: list[Reject] = []
    (maker, rule), draw = _sample_maker(folder, max_image_tokens), random.Random(unit.name)
    for entry in unit.records(rejects):
        _count_labels(entry.record, counts)
        if draw.random() < share:
            counts["sample"]["records"] += 1
            with rejecting(entry.line, unpackable):
                _measure(entry, maker, rule, counts)
    counts["totals"]["rejected"] = len(rejects)
    return dict(counts, reasons=by_reason(rejects), unpackable=by_reason(unpackable))


def _sample_maker(folder: Path | None, max_image_tokens: int | None) -> tuple[SampleMaker, ResizeRule]:
    if folder is None:
        maker = SampleMaker(get_dialect(DEFAULT_DIALECT), ChatTokenizer.estimating(), DEFAULT_SEQ_LEN)
        return maker, QWEN_RULE.for_packing(max_image_tokens)
    settings = pack_settings(folder, DEFAULT_SEQ_LEN, max_image_tokens, None, History(), {})
    return settings.sample_maker(ChatTokenizer(folder)), settings.resize


def _count_labels(record: Record, counts: Counts) -> None:
    source = record.source if isinstance(record.source, dict) else {}
    counts["totals"]["records"] += 1
    counts["kinds"][type(record).__name__.lower()] += 1
    counts["platforms"][record.platform or "unknown"] += 1
    counts["apps"][record.app or "unknown"] += 1
    counts["datasets"][str(source.get("dataset") or source.get("route") or "unknown")] += 1
    counts["licences"][str(source.get("licence") or source.get("license") or "unknown")] += 1
    if isinstance(record, Trajectory):
        counts["totals"]["steps"] += len(record.steps)
        counts["lengths"][len(record.steps)] += 1
        counts["actions"].update(step.action.type for step in record.steps)
    elif isinstance(record, Screen):
        counts["totals"]["elements"] += len(record.elements)


def _measure(entry: Entry, maker: SampleMaker, rule: ResizeRule, counts: Counts) -> None:
    boxed = [target for target in targets(entry.record) if target.box]
    counts["sample"].update(boxes=len(boxed), outside=sum(not (t.box and t.box.contains(t.point)) for t in boxed))
    pictures = [Picture("", rule.resized(size), rule.unit, size) for size in map(read_size, entry.images)]
    counts["sample"]["tiny"] += tiny_targets(entry.record, [picture.size for picture in pictures])
    for sample in maker.samples(entry.record, pictures):
        counts[sample.objective].update(
            samples=1, tokens=sample.span.tokens, supervised_tokens=sample.supervised_tokens
        )


def _warnings(counts: Counts) -> list[str]:
    sample = counts["sample"]
    found = [f"`pack` would reject {n} of the sampled records: {why}" for why, n in counts["unpackable"].most_common(5)]
    for name, fault in (
        ("tiny", f"shrink below {TINY_TARGET_PIXELS} pixels when resized; raise --max-image-tokens"),
        ("outside", "do not hold their own point, so one of the two has its axes or its units wrong"),
    ):
        if sample[name] > WORRYING_SHARE * sample["boxes"]:
            found.append(f"{sample[name]} of {sample['boxes']} sampled boxes {fault}")
    return found


def _spread(lengths: Counter[int]) -> dict[str, Any]:
    if not lengths:
        return {}
    values, weights = np.array(sorted(lengths.items())).T
    median, high = values[np.searchsorted(weights.cumsum(), weights.sum() * np.array([0.5, 0.9]))].tolist()
    return {"mean": float(np.average(values, weights=weights)), "median": median, "p90": high, "max": int(values[-1])}
