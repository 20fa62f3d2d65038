"""One source being mined: what a route reads, and where it puts what it finds."""

import hashlib
import shutil
import threading
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from PIL import Image

from data_prep.jobs.atomic import write_text
from data_prep.mining.annotators.annotator import Answer
from data_prep.mining.annotators.base import Part, Refused, digest
from data_prep.mining.campaign import Campaign
from data_prep.mining.excerpt import Excerpt
from data_prep.mining.sources.captions import Caption, clock, read_captions
from data_prep.mining.sources.sites import Unavailable, fetch
from data_prep.mining.sources.source import Source
from data_prep.mining.sources.speech import transcribe
from data_prep.records.rejects import Reject
from data_prep.records.schema import MAX_STEPS, Step, Trajectory
from data_prep.records.stored import Versioned
from data_prep.video.clips import Span, Timeline
from data_prep.video.reader import Video
from data_prep.video.scan import Scan, scan
from data_prep.video.screenshots import save_screenshots


class Filtered(Exception):
    """The method does not want this source. Unlike a reject, nothing went wrong."""

    def __init__(self, stage: str, why: str) -> None:
        super().__init__(why)
        self.stage = stage


class Found(NamedTuple):
    step: Step
    notes: dict[str, Any]  # What a route knows of the step beyond the record format. It goes in `source.steps`.


class Heard(Versioned):
    captions: list[Caption]


class Work:
    # Not cached_property, whose lock in Python 3.11 would let only one source at a time download or scan.
    video: Video
    captions: list[Caption]

    def __init__(self, source: Source, campaign: Campaign) -> None:
        self.source, self.campaign, self.settings, self.each = source, campaign, campaign.settings, campaign.each
        self.name = f"{campaign.name}-{source.slug}"
        self.frames = campaign.out / "frames" / self.name
        self.rejects: list[Reject] = []
        self.filtered: list[tuple[str, str]] = []
        self.final = True  # Whether running it again could not give more.
        self._provenance, self._models = source.provenance(), dict[str, str]()
        self._scan: Scan | None = None
        self.writing = threading.Lock()

    def open_video(self) -> None:
        """Download it if need be. Its length is checked as early as it is known."""
        self._check_length(self.source.duration)
        if self.source.path is None:
            folder = self.campaign.out / "downloads" / self.source.slug
            self.source = fetch(self.source, folder, self.settings.download, self.campaign.max_seconds)
            self._provenance = self.source.model_copy(update={"path": None}).provenance()  # Now with its licence.
            self._check_length(self.source.duration)
        self.video = Video(str(self.source.path))
        self._check_length(self.video.duration)
        self.captions = read_captions(self.source.captions) if self.source.captions else []
        with self.video.path.open("rb") as file:
            self.checksum = hashlib.file_digest(file, "sha256").hexdigest()

    def _check_length(self, seconds: float | None) -> None:
        if why := too_long(seconds, self.campaign.max_seconds):
            raise Filtered("length", why)

    @property
    def scan(self) -> Scan:
        """Stored, so that a later run cuts the same clips and finds their replies in the cache."""
        if self._scan is None:
            if not (path := self.stored("scan")).exists():
                scan(self.video).save(path)
            self._scan = Scan.load(path)
        return self._scan

    def transcript(self) -> list[Caption]:
        """Its captions, or else what Whisper hears."""
        if self.captions or not (model := self.settings.whisper):
            return self.captions
        if not (path := self.stored(f"speech-{digest(model)[:8]}")).exists():
            write_text(path, Heard(captions=transcribe(self.video.path, self.video.duration, model)).model_dump_json())
        if captions := Heard.load(path).captions:
            self.credit("speech", Path(model).name)
        return captions

    def stored(self, kind: str) -> Path:
        """A place for something slow to compute from this video."""
        return self.campaign.scratch / kind / f"{self.source.slug}-{self.checksum[:16]}.json"

    def excerpt(self, spans: Sequence[Span], first: float = 0.0) -> Excerpt:
        return Excerpt(self.video, self.checksum, Timeline(tuple(spans)), first)

    def frame(self, seconds: float) -> Image.Image:
        return self.video.frames_at([seconds])[0]

    def ask(self, stage: str, parts: Sequence[Part], answer: type[Answer], **context: Any) -> Answer:
        self.credit(stage, self.settings.annotator(stage).model)
        return self.campaign.annotator(stage).ask(stage, parts, answer, **context)

    def credit(self, stage: str, model: str) -> None:
        self._models[stage] = model

    def note(self, **provenance: Any) -> None:
        """Add to the `source` of every record."""
        self._provenance |= provenance

    def reject(self, where: float | str, problem: str | Exception) -> None:
        """A part of the source was lost. `where` is a time in the video, or words."""
        if isinstance(problem, Refused | Unavailable):
            self.final = False
        place = where if isinstance(where, str) else f"at {clock(where)}"
        self.rejects.append(Reject(file=self.source.place, reason=f"{place}: {problem}" if place else str(problem)))

    def drop(self, stage: str, why: str) -> None:
        """The method left a part of the source out."""
        self.filtered.append((stage, why))

    def screenshot(self, seconds: float) -> str:
        """Store a frame, and return its path for a record."""
        with self.writing:  # Two steps can share a frame.
            folder = f"frames/{self.name}/{self.checksum[:8]}"  # Should the video be replaced, its frames do not mix.
            return save_screenshots(self.video, [seconds], self.campaign.out, folder)[0]

    def tidy(self, kept: set[str]) -> None:
        """Remove the screenshots that no record uses."""
        for path in self.frames.rglob("*.*"):
            if path.relative_to(self.campaign.out).as_posix() not in kept:
                path.unlink()
        if not kept:
            shutil.rmtree(self.frames, ignore_errors=True)

    def provenance(self, **more: Any) -> dict[str, Any]:
        return {**self._provenance, "route": self.campaign.name, "models": dict(sorted(self._models.items())), **more}

    def trajectories(
        self,
        number: int,
        task: str,
        steps: Sequence[Found | None],
        platform: str | None = None,
        app: str | None = None,
        **notes: Any,
    ) -> Iterator[Trajectory]:
        """A task, split wherever a step is missing, so that each step's screen is the result of the step before."""
        stretches = [[found for found in run if found] for present, run in groupby(steps, bool) if present]
        parts = [run[start : start + MAX_STEPS] for run in stretches for start in range(0, len(run), MAX_STEPS)]
        for place, part in enumerate(parts):
            whole = len(part) == len(steps)
            yield Trajectory(
                id=f"{self.name}/{number}" + ("" if whole else f".{place}"),
                task=task,
                platform=platform,
                app=app or None,
                steps=[found.step for found in part],
                source=self.provenance(whole=whole, **notes, steps=[found.notes for found in part]),
            )


def too_long(seconds: float | None, limit: float | None) -> str | None:
    if seconds and limit and seconds >= limit:
        return f"it lasts {clock(seconds)}, and the limit is under {clock(limit)}; max_seconds sets it"
    return None
