"""The two kinds of work unit: select among a thousand sources, and mine a handful."""

from collections import Counter
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from pydantic import Field, ValidationError

from data_prep.errors import InputError, reason
from data_prep.jobs.atomic import write_or_remove, write_text
from data_prep.jobs.markers import file_state
from data_prep.mining.annotators.base import BadReply, Deferred, Halt, Refused, Unanswered
from data_prep.mining.campaign import Campaign
from data_prep.mining.sources.sites import Unavailable
from data_prep.mining.sources.source import Source
from data_prep.mining.work import Filtered, Work, too_long
from data_prep.records.jsonl import to_line
from data_prep.records.rejects import Reject, write_rejects
from data_prep.records.stored import Versioned


class Tally(Versioned):
    """What became of some sources. Stored, it marks them as done."""

    fingerprint: str = ""
    counts: Counter[str] = Field(default_factory=Counter)
    filtered: Counter[str] = Field(default_factory=Counter)
    problem: str = ""  # Why a source is unfinished.

    def add(self, other: "Tally") -> None:
        self.counts.update(other.counts)
        self.filtered.update(other.filtered)
        self.problem = self.problem or other.problem


class Dropped(Reject):
    stage: str


def read_sources(path: Path, start: int = 0, stop: int | None = None) -> list[Source]:
    with path.open("rb") as file:
        return [Source.model_validate_json(line) for line in islice(file, start, stop)]


def _write_dropped(campaign: Campaign, name: str, dropped: Iterable[Dropped]) -> None:
    lines = (item.to_line() for item in dropped)
    write_or_remove(campaign.out / "filtered" / f"{name}.jsonl", lines)


def _finished(marker: Path, fingerprint: str) -> Tally | None:
    return tally if marker.exists() and (tally := Tally.load(marker)).fingerprint == fingerprint else None


def _total(tallies: Iterable[Tally | None]) -> Tally:
    total = Tally()
    for tally in filter(None, tallies):
        total.add(tally)
    return total


def _unfinished(error: Deferred | Unanswered) -> Tally:
    return Tally(counts=Counter(["waiting" if isinstance(error, Deferred) else "unfinished"]), problem=str(error))


class Selection(NamedTuple):
    campaign: Campaign
    name: str  # It holds a digest of the candidates.

    @property
    def candidates(self) -> Path:
        return self.campaign.scratch / "candidates" / f"{self.name}.jsonl"

    @property
    def selected(self) -> Path:
        return self.campaign.out / "selected" / f"{self.name}.jsonl"

    @property
    def marker(self) -> Path:
        return self.campaign.scratch / "done" / f"{self.name}.json"

    def done(self) -> Tally | None:
        tally = _finished(self.marker, self.campaign.fingerprint())
        return tally if tally and self.selected.exists() == bool(tally.counts["selected"]) else None

    def so_far(self) -> Tally:
        return self.done() or Tally()

    def run(self) -> Tally:
        if tally := self.done():
            return tally
        campaign, sources, dropped, rejects = self.campaign, [], [], []
        self.marker.unlink(missing_ok=True)
        self.selected.unlink(missing_ok=True)
        for source in read_sources(self.candidates):
            if why := too_long(source.duration, campaign.max_seconds):
                dropped.append(Dropped(file=source.place, stage="length", reason=why))
            else:
                sources.append(source)
        try:
            verdicts = campaign.route.select(sources, campaign) if campaign.route.select else [None] * len(sources)
        except (Deferred, Unanswered) as error:
            return _unfinished(error)
        for source, verdict in zip(sources, verdicts, strict=True):
            if isinstance(verdict, Exception):
                rejects.append(Reject(file=source.place, reason=str(verdict)))
            elif verdict:
                dropped.append(Dropped(file=source.place, stage="metadata", reason=verdict))
        kept = [source.line() for source, verdict in zip(sources, verdicts, strict=True) if verdict is None]
        write_or_remove(self.selected, kept)
        write_rejects(campaign.out, self.name, rejects)
        _write_dropped(campaign, self.name, dropped)
        counts = Counter(selected=len(kept), failed=len(rejects), rejected=len(rejects))
        tally = Tally(fingerprint=campaign.fingerprint(), counts=counts, filtered=Counter(d.stage for d in dropped))
        if not any(isinstance(verdict, Refused | Unavailable) for verdict in verdicts):
            write_text(self.marker, tally.model_dump_json())
        return tally


class Handful(NamedTuple):
    """Its sources are mined on threads, since most of their time is spent waiting for a model."""

    campaign: Campaign
    path: Path
    start: int
    stop: int

    def run(self) -> Tally:
        return _total(self.campaign.each(lambda source: mine_source(Work(source, self.campaign)), self._sources()))

    def done(self) -> Tally | None:
        tallies = self._marks()
        return _total(tallies) if all(tallies) else None

    def so_far(self) -> Tally:
        return _total(self._marks())

    def _marks(self) -> list[Tally | None]:
        return [mined(Work(source, self.campaign)) for source in self._sources()]

    def _sources(self) -> list[Source]:
        return read_sources(self.path, self.start, self.stop)


def _marker(work: Work) -> Path:
    return work.campaign.scratch / "done" / f"{work.name}.json"


def _records(work: Work) -> Path:
    return work.campaign.out / f"{work.name}.jsonl"


def _fingerprint(work: Work) -> str:
    source = work.source
    described = source.model_dump(exclude={"path", "captions", "named"})
    return work.campaign.fingerprint(described, *(path and file_state(path) for path in (source.path, source.captions)))


def mined(work: Work) -> Tally | None:
    tally = _finished(_marker(work), _fingerprint(work))
    return (
        tally if tally and (not tally.counts["records"] or (_records(work).exists() and work.frames.exists())) else None
    )


def mine_source(work: Work) -> Tally:
    if tally := mined(work):
        return tally
    fingerprint, place, records, counts = _fingerprint(work), work.source.place, [], Counter[str]()
    try:
        if work.source.kind == "video":
            work.open_video()
        elif not work.campaign.route.articles:
            raise InputError("it is an article; only --route tongui reads those")
        records = list(work.campaign.route.mine(work))
        counts["mined" if records else "failed" if work.rejects else "empty"] = 1
    except (Deferred, Unanswered) as error:
        return _unfinished(error)
    except Halt:
        raise
    except Filtered as verdict:
        work.drop(verdict.stage, str(verdict))
    except (BadReply, ValueError) as error:
        work.reject("", reason(error) if isinstance(error, ValidationError) else error)
        counts["failed"] = 1
    _marker(work).unlink(missing_ok=True)
    rejects = sorted((reject.model_copy(update={"file": place}) for reject in work.rejects), key=str)
    write_rejects(work.campaign.out, work.name, rejects)
    _write_dropped(work.campaign, work.name, (Dropped(file=place, stage=s, reason=r) for s, r in sorted(work.filtered)))
    if records or work.final:  # A passing failure must not take away what an earlier run made.
        write_or_remove(_records(work), map(to_line, records))
        work.tidy({image for record in records for image in record.images})
    counts.update(records=len(records), steps=sum(len(record.images) for record in records), rejected=len(rejects))
    tally = Tally(fingerprint=fingerprint, counts=counts, filtered=Counter(stage for stage, _ in work.filtered))
    if work.final:
        write_text(_marker(work), tally.model_dump_json())
    return tally
