"""`import`: a dataset's files to one file of records, with the rejects beside it."""

import hashlib
import os
from collections.abc import Iterator, Mapping
from fnmatch import fnmatch
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import InputError
from data_prep.importers import IMPORTERS
from data_prep.importers.base import Importer
from data_prep.importers.context import Context
from data_prep.importers.units import Converter, Tally, plan_units
from data_prep.jobs.atomic import join_files, replacing
from data_prep.jobs.lock import own_folder
from data_prep.jobs.runner import LOCAL, Runner
from data_prep.records.rejects import Reject, read_reject_file, rejects_folder
from data_prep.review.axes import look_swapped


class Imported(NamedTuple):
    path: Path
    tally: Tally

    @property
    def rejects(self) -> Iterator[Reject]:
        return read_reject_file(rejects_folder(self.path.parent) / self.path.name)


def import_dataset(
    format: str,
    source: Path,
    out: Path,
    images: Path | None = None,
    options: Mapping[str, str] | None = None,
    runner: Runner = LOCAL,
) -> Imported:
    """The output is named after the source, so several imports can share a folder and a rerun replaces its own."""
    if format not in IMPORTERS:
        raise InputError(f"unknown format {format!r}; choose from {', '.join(IMPORTERS)}")
    importer, options, source, out = IMPORTERS[format], options or {}, source.absolute(), out.resolve()
    if unknown := sorted(options.keys() - importer.options.keys()):
        raise InputError(f"{format} has no option {unknown[0]!r}; it has {', '.join(importer.options) or 'none'}")
    if images and not images.is_dir():
        raise InputError(f"--images {images} is not a folder")
    units = plan_units(importer, find_files(importer, source, out))
    origin = hashlib.sha256(os.fsencode(os.path.relpath(source.resolve(), out))).hexdigest()[:8]
    path = out / f"{format}-{source.resolve().stem}-{origin}.jsonl"
    context = Context(out, out / "imports" / path.stem, images and images.absolute(), {**importer.options, **options})

    with own_folder(context.work, "", "an import's bookkeeping"):
        prepared = importer.prepare(source, context, runner) if importer.prepare else None
        converter = Converter(format, context, (_code(), context.root, context.options, prepared))
        tallies = list(runner.map(converter.convert, units, "importing", context.work))
        result = Imported(path, Tally(**{name: sum(getattr(t, name) for t in tallies) for name in Tally.model_fields}))
        rejects = rejects_folder(out) / path.name
        if result.tally.rejected or result.tally.shortened:
            with replacing(rejects) as scratch:
                join_files((converter.outputs(unit)[1] for unit in units), scratch)
        else:
            rejects.unlink(missing_ok=True)
        if not result.tally.records:
            first, passed_over = next(result.rejects, None), result.tally.passed_over
            cause = f". First reject: {first}" if first else f"; its options passed over {passed_over} items"
            raise InputError(f"no {format} record in {source}{cause if first or passed_over else ''}")
        with replacing(path) as scratch:
            join_files((converter.outputs(unit)[0] for unit in units), scratch)
            if "axes" in importer.options and "axes" not in options and (evidence := look_swapped(scratch)):
                raise InputError(f"{source} seems to give y first: {evidence}. Say which with --set axes=yx or axes=xy")
    return result


def find_files(importer: Importer, source: Path, out: Path | None) -> list[Path]:
    if not source.exists():
        raise InputError(f"{source} does not exist")
    if not source.is_dir():
        return [source]
    if out == source.resolve():
        raise InputError(f"--out is the source folder {source}; choose another, so that records and sources stay apart")

    def fits(name: str, patterns: tuple[str, ...]) -> bool:
        return any(fnmatch(name.lower(), pattern) for pattern in patterns)

    found, seen = [], {out}
    for folder, subfolders, names in os.walk(source, followlinks=True):
        if (real := Path(folder).resolve()) in seen:
            subfolders.clear()
            continue
        seen.add(real)
        subfolders[:] = sorted(name for name in subfolders if not fits(name, (".*", "__macosx", *importer.skip)))
        found += [Path(folder, n) for n in names if fits(n, importer.patterns) and not fits(n, (".*", *importer.skip))]
    if not found:
        raise InputError(f"{source} holds no file named like {' or '.join(importer.patterns)}")
    return sorted(found)


def _code() -> str:
    """After an upgrade that mends an importer, a rerun must not keep the old records."""
    return hashlib.sha256(
        b"".join(path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py")))
    ).hexdigest()
