"""`video2action`: chat records that train an event detector and a parameteriser, from recordings with input logs."""

import hashlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple, get_args

from pydantic import BaseModel

from data_prep.errors import InputError, reason
from data_prep.importers.input_actions import Gesture
from data_prep.importers.recording import Recording
from data_prep.jobs.atomic import replacing, write_text
from data_prep.jobs.lock import own_folder
from data_prep.jobs.markers import Watched, file_state, once
from data_prep.jobs.runner import LOCAL, Runner
from data_prep.mining.annotators.annotator import schema_prompt
from data_prep.mining.annotators.base import Still, digest
from data_prep.mining.operations import Operation
from data_prep.mining.timing import LASTING
from data_prep.mining.units import Tally
from data_prep.mining.video2gui.actions import TYPES, Parameters
from data_prep.mining.video2gui.replies import Spot
from data_prep.mining.videoagenttrek import video2action
from data_prep.mining.videoagenttrek.replies import Event, Events, EventType
from data_prep.records.jsonl import to_line
from data_prep.records.rejects import Reject, write_rejects
from data_prep.records.schema import Chat, ImagePart, Message, TextPart

NAMES = {TYPES[name]: name for name in get_args(EventType) if name != "hscroll"}


def to_event(gesture: Gesture) -> Event:
    sideways = gesture.parameters.get("direction") in ("left", "right")
    name = "hscroll" if sideways else NAMES[gesture.type]
    return Event(action_type=name, start_time=gesture.start, end_time=max(gesture.stop, gesture.start))


def to_operation(gesture: Gesture) -> Operation:
    action = gesture.action
    point, end = (at and Spot(y=round(at.y * 1000), x=round(at.x * 1000)) for at in (action.point, action.end))
    given = Parameters(text=action.text, direction=action.direction, keys=action.keys and "+".join(action.keys))
    return Operation(action_type=to_event(gesture).action_type, action_parameters=given, point=point, end=end)


def events_in(events: Sequence[Event], start: float, stop: float) -> Events:
    """On the clip's clock. Only what lasts is also in the clip where it ends."""
    inside = (e for e in events if e.start_time < stop and (e.start_time >= start or _lasts_into(e, start)))
    times = ((e, max(e.start_time, start) - start, min(e.end_time, stop) - start) for e in inside)
    return Events(
        events=[Event(action_type=e.action_type, start_time=round(a, 2), end_time=round(b, 2)) for e, a, b in times]
    )


def _lasts_into(event: Event, time: float) -> bool:
    return TYPES[event.action_type] in LASTING and event.end_time > time


def build_samples(sources: Sequence[Path], out: Path, runner: Runner = LOCAL) -> dict[str, int]:
    logs = []
    for source in sources:
        if not (found := sorted(source.resolve().rglob("events.jsonl"))):
            raise InputError(f"{source} is not a folder with a recording's events.jsonl in or below it")
        logs += found
    total, logs = Counter(detect=0, parameters=0, rejected=0), list(dict.fromkeys(logs))
    with own_folder(out, "work/done", "a folder of Video2Action samples"):
        convert = partial(_convert, out.resolve(), runner.threads(len(logs)))
        for counts in runner.map(convert, logs, "sampling", out / "work" / "logs"):
            total.update(counts)
    return {"recordings": len(logs), **total}


def _convert(out: Path, threads: int, log: Path) -> Counter[str]:
    name = f"video2action-{log.parent.name}-{digest(os.path.relpath(log, out))[:8]}"
    path, files = out / f"{name}.jsonl", [file_state(file) for file in sorted(log.parent.iterdir()) if file.is_file()]

    def write(_watched: Watched) -> Tally:
        examples = list(_examples(Recording(log)))
        with ThreadPoolExecutor(threads) as pool:
            write_text(path, "".join(map(to_line, pool.map(Sampler(out, name).chat, examples))))
        return Tally(counts=Counter(example.stage for example in examples))

    try:
        tally = once(out / "work" / "done" / f"{name}.json", files, [path], Tally, write)
    except ValueError as error:
        write_rejects(out, name, [Reject(file=str(log), reason=reason(error))])
        return Counter(rejected=1)
    write_rejects(out, name, [])
    return tally.counts


class Example(NamedTuple):
    stage: str
    number: int
    question: Callable[[], list[str | Still]]  # It decodes the frames.
    answer: BaseModel


def _examples(recording: Recording) -> Iterator[Example]:
    video, gestures = recording.video, [gesture for gesture in recording.gestures if gesture.type in NAMES]
    events = list(map(to_event, gestures))
    for number, clip in enumerate(video2action.clips(0, video.duration)):
        yield Example("detect", number, partial(video2action.detection_question, video, clip), events_in(events, *clip))
    for number, gesture in enumerate(gesture for gesture in gestures if gesture.on_screen and not gesture.partial):
        question = partial(video2action.parameter_question, video, to_event(gesture))
        yield Example("parameters", number, question, to_operation(gesture))


class Sampler:
    """Threads share it."""

    def __init__(self, out: Path, name: str) -> None:
        self._out, self._name, self._first = out, name, dict[str, object]()

    def chat(self, example: Example) -> Chat:
        parts = [*example.question(), schema_prompt(type(example.answer))]
        content = [TextPart(text=part) if isinstance(part, str) else ImagePart() for part in parts]
        reply = Message(role="assistant", content=[TextPart(text=example.answer.model_dump_json(exclude_none=True))])
        return Chat(
            id=f"{self._name}/{example.stage}/{example.number}",
            images=[self._store(part) for part in parts if isinstance(part, Still)],
            messages=[Message(role="user", content=content), reply],
            source={"video": self._name, "stage": example.stage},
        )

    def _store(self, still: Still) -> str:
        """Named by its pixels, so the frames of a still screen are one file, and one tower pass in a pack."""
        name = f"frames/{self._name}/{hashlib.sha256(still.identity.encode()).hexdigest()[:16]}.jpg"
        if self._first.setdefault(name, claim := object()) is claim and not (self._out / name).exists():
            with replacing(self._out / name) as scratch:
                scratch.write_bytes(still.jpeg())
        return name
