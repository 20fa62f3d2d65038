"""Score the records mined from a video against those that its input log gives."""

import math
from bisect import bisect_left, bisect_right
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.errors import InputError, reason
from data_prep.importers.input_log import InputLog
from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size
from data_prep.records.images import read_size
from data_prep.records.jsonl import read_lines, record_files
from data_prep.records.schema import Trajectory
from data_prep.video.places import distance

SECONDS = 1.0
NEAR = 0.02  # Of the diagonal.
SLACK = 0.002  # Times are stored to the millisecond.
NO_INPUT = ("finish", "wait", "answer", "move")


class Event(NamedTuple):
    time: float
    action: Action
    shown: float | None = None  # The time of its screenshot.


class Truth(NamedTuple):
    events: list[Event]
    size: Size
    log: InputLog | None


@dataclass
class Tally:
    """Counts, which add up over videos."""

    counts: Counter[Any] = field(default_factory=Counter)

    def add(self, mined: Sequence[Event], truth: Truth, seconds: float = SECONDS) -> None:
        self.counts.update(("mined", event.action.type) for event in mined)
        self.counts.update(("true", event.action.type) for event in truth.events)
        for found, place in match(mined, truth, seconds):
            self._judge_action(found.action, truth.events[place].action, truth.size)
            if found.shown is not None:
                self._judge_screenshot(found.shown, place, truth)

    def _judge_action(self, found: Action, true: Action, size: Size) -> None:
        self.counts["timed", true.type] += 1
        self.counts["right", true.type] += agrees(found, true, size)
        if found.point and true.point:
            self._note("points_near", distance(found.point, true.point, size) <= NEAR)
            if true.box:
                self._note("points_in_box", true.box.contains(found.point))
        if true.type == "type":
            texts = (found.text or "").strip(), (true.text or "").strip()
            self._note("text_exact", texts[0] == texts[1])
            self._note("text_similarity", SequenceMatcher(None, *texts).ratio())

    def _judge_screenshot(self, shown: float, place: int, truth: Truth) -> None:
        true, before = truth.events[place], truth.events[place - 1].time if place else 0.0
        self._note("too_late", shown > true.time + SLACK)
        self._note("too_early", shown < before - SLACK)
        aimed = true.action.point and true.action.type != "scroll"
        if aimed and truth.log and not _on_target(truth.log.cursor_at(before), true.action, truth.size):
            self._note("cursor_on_target", _on_target(truth.log.cursor_at(shown), true.action, truth.size))

    def _note(self, name: str, value: float) -> None:
        self.counts["sum", name] += value  # type: ignore[assignment]
        self.counts["of", name] += 1

    def report(self) -> dict[str, Any]:
        types = sorted({name for kind, name in self.counts if kind in ("mined", "true")})
        shares = {name: count for (kind, name), count in self.counts.items() if kind == "of"}
        return {
            "all": self._scores(types),
            "types": {name: self._scores([name]) for name in types},
            "shares": {name: round(self.counts["sum", name] / count, 4) for name, count in sorted(shares.items())},
            "shares_of": dict(sorted(shares.items())),
        }

    def _scores(self, types: list[str]) -> dict[str, Any]:
        mined, true, timed, right = (
            sum(self.counts[kind, name] for name in types) for kind in ("mined", "true", "timed", "right")
        )
        return {
            "mined": mined,
            "true": true,
            "in_time": timed,
            "right": right,
            "precision": round(right / mined, 4) if mined else None,
            "recall": round(right / true, 4) if true else None,
            "f1": round(2 * right / (mined + true), 4) if mined + true else None,
        }


def agrees(found: Action, true: Action, size: Size) -> bool:
    """Typed text is scored apart, and a scroll may happen anywhere."""
    if true.type == "scroll":
        return found.direction == true.direction
    pairs = [(found.point, true.point), (found.end, true.end)]
    return found.keys == true.keys and all(distance(a, b, size) <= NEAR for a, b in pairs if a and b)


def match(mined: Sequence[Event], truth: Truth, seconds: float) -> list[tuple[Event, int]]:
    """One to one, by type and time. Pairs that agree go first, then the closest in time."""
    times, pairs = [event.time for event in truth.events], []
    for number, found in enumerate(mined):
        for place in range(bisect_left(times, found.time - seconds), bisect_right(times, found.time + seconds)):
            if (true := truth.events[place]).action.type == found.action.type:
                wrong = not agrees(found.action, true.action, truth.size)
                pairs.append((wrong, abs(found.time - true.time), number, place))
    matched: dict[int, int] = {}
    taken: set[int] = set()
    for *_, number, place in sorted(pairs):
        if number not in matched and place not in taken:
            matched[number] = place
            taken.add(place)
    return [(mined[number], place) for number, place in matched.items()]


def _on_target(cursor: Point | None, action: Action, size: Size) -> bool:
    assert action.point is not None
    if cursor is None:
        return False
    return distance(cursor, action.point, size) <= NEAR or bool(action.box and action.box.contains(cursor))


def audit(records: Path, truth: Path, seconds: float = SECONDS) -> dict[str, Any]:
    if not math.isfinite(seconds) or seconds <= 0:
        raise InputError("the time tolerance must be a positive number of seconds")
    mined, true = _by_video(records), _by_video(truth)
    if len(mined) == len(true) == 1:
        mined = dict(zip(true, mined.values(), strict=True))
    if strangers := sorted(mined.keys() - true.keys()):
        raise InputError(
            f"{truth} has no records of the video {strangers[0]!r}. Videos are paired by `source.video`; "
            "audit one video at a time if their names differ"
        )
    tally = Tally()
    for name, found in true.items():
        tally.add(_events(mined.get(name, [])), _truth(found), seconds)
    return tally.report()


Found = list[tuple[Path, Trajectory]]


def _by_video(source: Path) -> dict[str, Found]:
    videos: dict[str, Found] = {}
    for line in (line for path in record_files([source]) for line in read_lines(path)):
        try:
            record = line.record()
            if isinstance(record, Trajectory) and any(
                s.time is None and s.action.type not in NO_INPUT for s in record.steps
            ):
                raise ValueError("a step has no time, so it cannot be compared with a log")
        except ValueError as error:
            raise InputError(f"{line.path}:{line.number}: {reason(error)}") from error
        if isinstance(record, Trajectory):
            videos.setdefault(str(_source(record).get("video", "")), []).append((line.path.parent, record))
    return videos


def _source(record: Trajectory) -> dict[str, Any]:
    return record.source if isinstance(record.source, dict) else {}


def _events(found: Found) -> list[Event]:
    events = []
    for _, record in found:
        notes = _source(record).get("steps")
        if not isinstance(notes, list) or len(notes) != len(record.steps):
            notes = [{}] * len(record.steps)
        for step, note in zip(record.steps, notes, strict=True):
            if step.action.type not in NO_INPUT:
                events.append(Event(step.time or 0.0, step.action, note.get("screenshot_time")))
    return sorted(events, key=lambda event: event.time)


def _truth(found: Found) -> Truth:
    folder, record = found[0]
    name = _source(record).get("log")
    log = InputLog(folder / name) if name else None
    size = read_size(folder / record.steps[0].image)
    return Truth(_events(found), size, log)
