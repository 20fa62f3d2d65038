"""`mine`: find the sources, select among them, and mine each. Running it again does only what is missing."""

import hashlib
import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any, TypeVar

from data_prep.errors import InputError
from data_prep.jobs.atomic import replacing, write_text
from data_prep.jobs.lock import own_folder
from data_prep.jobs.pool import available_cores
from data_prep.jobs.runner import LOCAL, Runner
from data_prep.mining.annotators.annotator import Annotator
from data_prep.mining.annotators.base import Deferred, Halt, Unanswered, digest
from data_prep.mining.campaign import Campaign
from data_prep.mining.settings import Settings
from data_prep.mining.sources.find import Finder, Found
from data_prep.mining.sources.source import Source
from data_prep.mining.units import Handful, Selection, Tally
from data_prep.records.rejects import Reject, rejects_folder, write_rejects

Result = TypeVar("Result")
SELECTION_SIZE, HANDFUL_SIZE = 1000, 8


@dataclass
class Report:
    campaign: Campaign
    tally: Tally = field(default_factory=Tally)
    stopped: str | None = None

    def summary(self) -> dict[str, Any]:
        counts, books = self.tally.counts, self.campaign.ledger.read()
        names = ("sources", "duplicates", "selected", "mined", "empty", "failed", "records", "steps", "rejected")
        return {name: counts[name] for name in names} | {
            "filtered": dict(sorted(self.tally.filtered.items())),
            "stages": {stage: spending.model_dump() for stage, spending in books.stages.items()},
            "dollars": float(books.spent),
        }

    def check(self, max_rejected: float, select_only: bool = False) -> None:
        """Raise unless the job is complete, gave something, and lost little."""
        counts, out = self.tally.counts, self.campaign.out
        if self.stopped:
            raise InputError(self.stopped)
        if counts["unfinished"]:
            raise InputError(f"some sources are unfinished; run the command again. {self.tally.problem}")
        if not (counts["records"] or select_only):
            raise InputError(
                f"no source gave a record; the reasons are in {out / 'filtered'} and {rejects_folder(out)}"
            )
        shares = {"sources": (counts["failed"], counts["sources"] - counts["failed"])}
        shares["steps and sources"] = counts["rejected"], counts["steps"] + counts["sources"] - counts["failed"]
        for what, (lost, kept) in shares.items():
            if lost > max_rejected * (lost + kept):
                raise InputError(
                    f"{lost} of {lost + kept} {what} were rejected, more than {max_rejected:.0%}. The rest are in "
                    f"{out}. Fix the causes listed in {rejects_folder(out)}, or accept the loss with --max-rejected"
                )


def mine(
    sources: Sequence[str | Path],
    out: Path,
    route: str,
    settings: Settings,
    runner: Runner = LOCAL,
    select_only: bool = False,
) -> Report:
    campaign = Campaign(route, out, settings)
    if any(Path(source).resolve().is_relative_to(campaign.out / "selected") for source in sources):
        raise InputError(
            f"{out / 'selected'} is rewritten by this command; name the original sources, or another --out"
        )
    finder = Finder(out, settings.download, campaign.route.articles)
    found, report = finder.find([str(source) for source in sources]), Report(campaign)
    stages = [stage for stage in campaign.stages if not select_only or stage == "metadata"]
    with running(campaign, stages) as annotators:
        try:
            selections = _plan(finder.distinct(found), campaign, report.tally)
            report.tally.counts["duplicates"] = finder.duplicates
            _complete(selections, "selecting", report, runner, annotators)
            if not select_only:
                _complete(_handfuls(selections, report, runner), "mining", report, runner, annotators)
        except Halt as error:
            report.stopped = str(error)
    return report


@contextmanager
def running(campaign: Campaign, stages: Iterable[str]) -> Iterator[list[Annotator]]:
    """Take the folder, once every model has shown that it is there."""
    annotators = campaign.annotators(stages)
    for annotator in annotators:
        annotator.service.check()
    with own_folder(campaign.out, "work/ledger.json", "a folder of mined records"):
        with campaign.ledger.edit() as books:
            books.write_off_expired(math.inf)  # Whoever held them is dead, or we would not have the folder.
        try:
            for annotator in annotators:
                annotator.batches.resume()
            yield annotators
        except Unanswered as error:
            raise InputError(f"the work is unfinished; run the command again. {error}") from None


def until_answered(attempt: Callable[[], Result], annotators: Sequence[Annotator]) -> Result:
    """Try again after each round of batch jobs."""
    while True:
        try:
            return attempt()
        except Deferred:
            for annotator in annotators:
                annotator.batches.flush()


def write_found(found: Iterable[Found], campaign: Campaign, kind: str, asked: Any) -> dict[str, Any]:
    """A table for `mine`, named after what was asked, so that other questions can share the folder."""
    path, count, rejects = campaign.out / "found" / f"{kind}-{digest(asked)[:8]}.jsonl", 0, []
    with replacing(path) as scratch, scratch.open("w", encoding="utf-8") as table:
        for item in found:
            if isinstance(item, Reject):
                rejects.append(item)
            else:
                table.write(item.model_dump_json(exclude_defaults=True, exclude={"captions", "named"}) + "\n")
                count += 1
        write_rejects(campaign.out, path.stem, rejects)
        if rejects and not count:
            raise InputError(f"nothing was found. First reject: {rejects[0]}")
    return {
        "videos": count,
        "rejected": len(rejects),
        "dollars": float(campaign.ledger.read().spent),
        "table": str(path),
    }


def _plan(found: Iterable[Found], campaign: Campaign, tally: Tally) -> list[Selection]:
    prefix, selections = f"select-{campaign.name}", []
    unreadable = rejects_folder(campaign.out) / f"{prefix}.jsonl"
    with replacing(unreadable) as scratch, scratch.open("w", encoding="utf-8") as rejects:

        def sources() -> Iterator[Source]:
            for item in found:
                tally.counts["sources"] += 1
                if isinstance(item, Reject):
                    tally.counts.update(failed=1, rejected=1)
                    rejects.write(item.to_line())
                else:
                    yield item

        lines = map(Source.line, sources())
        while text := "".join(islice(lines, SELECTION_SIZE)):
            selections.append(Selection(campaign, f"{prefix}-{hashlib.sha256(text.encode()).hexdigest()[:16]}"))
            if not selections[-1].candidates.exists():
                write_text(selections[-1].candidates, text)
    if not tally.counts["rejected"]:
        unreadable.unlink()
    names = {selection.name for selection in selections}
    for folder in ("selected", "filtered", "rejects", "work/candidates", "work/done"):
        for path in (campaign.out / folder).glob(f"{prefix}-*"):
            if path.stem not in names:
                path.unlink()
    return selections


def _handfuls(selections: Sequence[Selection], report: Report, runner: Runner) -> list[Handful]:
    campaign, workers = report.campaign, runner.workers or available_cores()
    size = min(math.ceil(report.tally.counts["selected"] / workers), HANDFUL_SIZE) if not runner.array else HANDFUL_SIZE
    return [
        Handful(campaign, selection.selected, start, start + size)
        for selection in selections
        if selection.selected.exists()
        for start in range(0, selection.selected.read_bytes().count(b"\n"), size)
    ]


def _run(unit: Selection | Handful) -> Tally:
    return unit.run()


def _complete(
    units: Sequence[Selection | Handful], label: str, report: Report, runner: Runner, annotators: Sequence[Annotator]
) -> None:
    left = {}
    for place, unit in enumerate(units):
        if tally := unit.done():
            report.tally.add(tally)
        else:
            left[place] = unit

    def attempt() -> None:
        tallies = runner.map(_run, list(left.values()), label, report.campaign.scratch / "logs")
        for place, tally in zip(list(left), tallies, strict=True):
            if not tally.counts["waiting"]:
                report.tally.add(tally)
                del left[place]
        if left:
            raise Deferred

    try:
        until_answered(attempt, annotators)
    except Halt:
        for unit in left.values():
            report.tally.add(unit.so_far())
        raise
