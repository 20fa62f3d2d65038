"""`curate`: look at every screenshot in parallel, then pass once through the records in order and sort them."""

import sqlite3
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path

import numpy as np

from data_prep.curation.duplicates import Kept
from data_prep.curation.likeness import Benchmark, thumbnail
from data_prep.curation.looking import WORK, Looked, Looker
from data_prep.errors import InputError, reason
from data_prep.jobs.atomic import replacing
from data_prep.jobs.lock import own_folder
from data_prep.jobs.runner import LOCAL, Runner
from data_prep.records.jsonl import read_lines, record_files, to_line
from data_prep.records.paths import moved
from data_prep.records.rejects import Reject, rejects_folder
from data_prep.records.units import Unit, plan_units

NAME = "records.jsonl"
UNIT_IMAGES = 1024
IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".webp", ".bmp")


def curate(
    sources: Sequence[Path], out: Path, exclude: Sequence[Path] = (), validation: float = 0, runner: Runner = LOCAL
) -> dict[str, int]:
    files, out = record_files(sources), out.resolve()
    if inside := next((path for path in files if path.parent in (out, out / "validation")), None):
        raise InputError(f"{inside} would be replaced; choose another --out")
    screens, units = [path for source in exclude for path in _screens(source)], plan_units(files, UNIT_IMAGES)
    totals = Counter(dict.fromkeys(("train", "validation", "duplicates", "benchmark_screens", "rejected"), 0))
    with own_folder(out, WORK, "a folder of curated records"), ExitStack() as stack:
        parts = runner.map(_thumbnails, _batches(screens), "benchmarks", out / WORK)
        benchmark = Benchmark(list(map(str, screens)), np.array([one for part in parts for one in part], np.uint8))
        looked = runner.map((looker := Looker(out)).look, units, "curating", out / WORK)
        scratch = stack.enter_context(tempfile.TemporaryDirectory(dir=out, prefix="."))
        kept = Kept(stack.enter_context(closing(sqlite3.connect(Path(scratch, "kept.sqlite")))))
        folders = {"train": out, "validation": out / "validation", "rejected": rejects_folder(out)}
        writers = {
            name: stack.enter_context(stack.enter_context(replacing(folder / NAME)).open("w", encoding="utf-8"))
            for name, folder in folders.items()
        }
        for unit, seen in zip(units, looked, strict=True):
            for fate, line in _sort(unit, seen, looker, kept, benchmark, validation):
                totals[fate] += 1
                writers[fate if fate in writers else "rejected"].write(line)
    return dict(totals)


def _sort(
    unit: Unit, looked: Looked, looker: Looker, kept: Kept, benchmark: Benchmark, validation: float
) -> Iterator[tuple[str, str]]:
    """The one part that runs in a single process, so it parses no record that goes to training."""
    path, records, stop = looker.thumbnails(unit), looker.records(unit), 0
    leaks = benchmark.match(np.load(path))
    for line, seen in zip(unit.lines(), looked.lines, strict=True):
        reject = partial(Reject, file=str(line.path), line=line.number)
        if isinstance(seen, str):
            yield "rejected", reject(reason=seen).to_line()
            continue
        text, start, stop = next(records), stop, stop + seen.images
        if leak := next(filter(None, leaks[start:stop]), None):
            yield "benchmark_screens", reject(reason=f"it shows the benchmark screen {leak}").to_line()
        elif first := kept.original(seen.labels, path, start, seen.images, f"{line.path}:{line.number}"):
            yield "duplicates", reject(reason=f"it repeats {first}").to_line()
        elif seen.draw < validation:
            yield "validation", to_line(moved(line.record(), line.path.parent, looker.out / "validation"))
        else:
            yield "train", text


def _screens(source: Path) -> list[Path]:
    """Every image in a benchmark's folder, or those that its imported records name."""
    found = sorted(path for path in (source, *source.rglob("[!.]*")) if path.suffix.lower() in IMAGE_SUFFIXES)
    if found and not (source / "imports").is_dir():
        return found
    images = []
    for line in (line for path in record_files([source]) for line in read_lines(path)):
        try:
            images += [line.path.parent / image for image in line.record().images]
        except ValueError as error:
            raise InputError(f"--exclude {line.path}:{line.number}: {reason(error)}") from error
    return list(dict.fromkeys(images))


def _batches(paths: list[Path]) -> list[list[Path]]:
    return [paths[start : start + 64] for start in range(0, len(paths), 64)]


def _thumbnails(paths: list[Path]) -> list[np.ndarray]:
    return list(map(thumbnail, paths))
