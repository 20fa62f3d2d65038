"""`label`: the teacher's verdicts on a random sample of the sources, for a student to learn from."""

import heapq
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_or_remove
from data_prep.mining.annotators.base import BadReply, Halt, digest
from data_prep.mining.campaign import Campaign
from data_prep.mining.filters import metadata, quality
from data_prep.mining.run import running, until_answered
from data_prep.mining.settings import Settings
from data_prep.mining.sources.find import Finder
from data_prep.mining.sources.source import Source
from data_prep.mining.work import Filtered, Work
from data_prep.records.rejects import Reject, write_rejects

STAGES = ("metadata", "quality")


class MetadataLabel(BaseModel):
    id: str
    teacher: str = ""
    text: str
    wanted: bool


class QualityLabel(BaseModel):
    id: str
    teacher: str = ""
    video: Path  # Relative to the file of labels, as are the captions.
    captions: Path | None = None
    scores: tuple[float, float, float]


def labels_file(folder: Path, stage: str) -> Path:
    if stage not in STAGES:
        raise InputError(f"unknown filter {stage!r}; choose from {', '.join(STAGES)}")
    return folder / "labels" / f"{stage}.jsonl"


def label(stage: str, sources: Sequence[str | Path], out: Path, settings: Settings, sample: int) -> dict[str, Any]:
    """The sample is the lowest hashes, so a larger one holds the smaller and only the rest is paid for."""
    path, campaign = labels_file(out, stage), Campaign("video2gui", out, settings)
    finder, teacher = Finder(out, settings.download), settings.annotator(stage).model
    found = finder.distinct(finder.find([str(source) for source in sources]))

    def ask(source: Source) -> BaseModel:
        try:
            if stage == "metadata":
                verdict = metadata.ask_teacher(text := metadata.describe(source, campaign), campaign)
                return MetadataLabel(id=source.id, teacher=teacher, text=text, wanted=verdict.is_gui_content)
            (work := Work(source, campaign)).open_video()
            files = {"video": work.video.path, "captions": work.source.captions}
            near = {name: os.path.relpath(file, path.parent.resolve()) for name, file in files.items() if file}
            return QualityLabel(id=source.id, teacher=teacher, scores=quality.ask_teacher(work), **near)
        except Halt:
            raise
        except (BadReply, Filtered, InputError) as error:
            return Reject(file=source.place, reason=str(error))

    with running(campaign, [stage]) as annotators:
        videos = (item for item in found if isinstance(item, Source) and item.kind == "video")
        usable = (item for item in videos if stage == "quality" or item.title or item.description or item.url)
        chosen = heapq.nsmallest(sample, usable, key=lambda source: digest(source.id))
        results = until_answered(lambda: campaign.each(ask, chosen), annotators)
        rejects = [result for result in results if isinstance(result, Reject)]
        write_rejects(out, f"labels-{stage}", rejects)
        if len(rejects) == len(results):
            raise InputError("no source could be labelled" + (f". First reject: {rejects[0]}" if rejects else ""))
        write_or_remove(path, (item.model_dump_json() + "\n" for item in results if not isinstance(item, Reject)))
    spent = float(campaign.ledger.read().spent)
    return {"labels": len(results) - len(rejects), "rejected": len(rejects), "dollars": spent, "file": str(path)}
