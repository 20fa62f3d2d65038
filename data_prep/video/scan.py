"""One cheap pass over a video that finds when the screen changes and when the cursor travels."""

from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from pathlib import Path
from typing import TypeVar

from data_prep.jobs.atomic import write_text
from data_prep.records.geometry import Point, Size
from data_prep.records.stored import Versioned
from data_prep.video.clips import Span
from data_prep.video.differences import RATE, Difference, differences
from data_prep.video.events import Change, Move, find_changes, find_moves, without_overlays
from data_prep.video.places import distance, gap
from data_prep.video.reader import SLACK, Video

Event = TypeVar("Event", Change, Move)

# Seconds.
MARGIN = 1.0  # Kept around activity: a model that samples a frame a second still sees before and after.
SHORTEST_CUT = 1.0
REACH = 1.6  # Rounding to a second, an error of one more, and the screen's delay.
AFTERMATH = 0.8
HESITATION = 0.4  # Moves closer together than this are one approach.
LATENCY = 0.1  # The screen shows an action about this much after it.
RESPONSE = 0.6  # The screen answers an action within this time.
# Shares of the diagonal.
NEAR = 0.04
TOOLTIP = 0.04


class Scan(Versioned):
    duration: float
    size: Size
    times: list[float]  # Of the frames that were looked at.
    changes: list[Change]
    moves: list[Move]

    def save(self, path: Path) -> None:
        write_text(path, self.model_dump_json())

    def active_spans(self) -> list[Span]:
        """The stretches in which anything happens, with a margin. A still video has none."""
        padded = [(change.start - MARGIN, change.stop + MARGIN) for change in self.changes]
        padded += [(move.start - MARGIN / 4, move.stop + MARGIN) for move in self.moves]
        spans: list[Span] = []
        for start, stop in sorted(padded):
            if spans and start - spans[-1][1] < SHORTEST_CUT:
                start, stop = spans[-1][0], max(spans.pop()[1], stop)
            spans.append((max(start, 0.0), min(stop, self.duration)))
        return spans

    def same_screen(self, a: float, b: float) -> bool:
        """Whether the frames at two times differ by no more than the cursor and a caret."""
        first, last = sorted((a, b))
        # A change may have begun in a frame that was not looked at, just before the one that shows it.
        latest = self.times[min(bisect_left(self.times, last - SLACK), len(self.times) - 1)]
        latest = latest if latest - last < 1 / RATE else last
        return first == last or not _between(self.changes, first + 2 * SLACK, latest + SLACK)

    def snap_all(self, times: Sequence[float]) -> list[float]:
        """When the screen answers actions said to be at about these times. They keep order, and share no change."""
        paths: list[tuple[float, list[float]]] = [(0.0, [])]
        for seconds in times:
            options = []
            for moment, cost in self._candidates(seconds):
                total, path = min(
                    ((total + (4.0 if path and moment <= path[-1] else 0.0), path) for total, path in paths),
                    key=lambda option: option[0],
                )
                options.append((total + cost, [*path, max([moment, *path[-1:]])]))
            paths = options
        return min(paths)[1]

    def screenshot_time(self, seconds: float, point: Point | None, after: float | None = None) -> float:
        """The time of a frame that shows neither the action's result nor the cursor on its target.

        It is the last before the cursor sets out for `point`, unless the screen was still changing then.
        `after` is when the previous action ended, where that is known; the frame is never earlier.
        """
        latest = self.frame_before(max(seconds - LATENCY, min(seconds, (after or 0.0) + LATENCY)))
        if point is None:
            return latest
        chosen = self.frame_before(self._departure(seconds, point, after or 0.0))
        if after is not None:
            chosen = max(chosen, after)
        for change in _between(self.changes, chosen, latest):
            if change.start <= chosen or (change.stop < seconds and self._must_be_seen(change, point, after)):
                chosen = max(chosen, chosen if change.hover else change.stop)
        return min(chosen, latest)

    def frame_before(self, seconds: float) -> float:
        return self.times[max(bisect_left(self.times, seconds - SLACK) - 1, 0)]

    def _candidates(self, seconds: float) -> list[tuple[float, float]]:
        """Moments that could be the action, each with a cost for being far away or unconvincing."""
        found = [(min(max(seconds, 0.0), self.duration), 3.0)]
        for change in _between(self.changes, seconds - REACH, seconds + REACH):
            if not change.hover:
                found.append((change.start, (0.0 if change.major else 0.3) + self._is_aftermath(change)))
        for move in _between(self.moves, seconds - REACH, seconds + REACH):
            # A click that changes next to nothing still ends a move.
            found.append((min(move.stop + 0.1, self.duration), 1.6))
        return [
            (moment, cost + 0.5 * (moment - seconds) ** 2)
            for place, (moment, cost) in enumerate(found)
            if not place or abs(moment - seconds) <= REACH
        ]

    def _is_aftermath(self, change: Change) -> bool:
        """Whether it follows a major change with no move in between, as a page does that has finished loading."""
        since = change.start - AFTERMATH
        earlier = [other.start for other in _between(self.changes, since, change.start - SLACK) if other.major]
        moved = earlier and any(move.stop < change.start for move in _between(self.moves, earlier[-1], change.start))
        return bool(earlier) and not moved

    def _departure(self, seconds: float, point: Point, after: float) -> float:
        """When the cursor set out for the point, or the action's own time if it was never seen to."""
        start, far = seconds, False
        for move in reversed(_between(self.moves, max(after, seconds - 30), seconds - SLACK)):
            if far and start - move.stop > HESITATION:
                break
            start, far = move.start, far or distance(move.origin, point, self.size) > NEAR
        # Down a menu the cursor is lost among the rows that light up, which look like one slow change.
        for change in reversed(_between(self.changes, max(after + RESPONSE, start - HESITATION), start - SLACK)):
            creeps = not change.major and change.stop > change.start > after + RESPONSE
            if creeps and gap(change.box, point, self.size) < NEAR / 2:
                start = min(start, change.start)
        return start

    def _must_be_seen(self, change: Change, point: Point, after: float | None) -> bool:
        """Whether a change during the approach belongs on the screenshot, and is not caused by the approach."""
        if change.major or change.hover:
            return change.major
        if after is not None:
            return change.start < after + RESPONSE
        return not 0 < gap(change.box, point, self.size) < TOOLTIP


def _between(events: list[Event], start: float, stop: float) -> list[Event]:
    """The events, which are in order and apart, that overlap a stretch."""
    first = bisect_left(events, start, key=lambda event: event.stop)
    return events[first : bisect_right(events, stop, key=lambda event: event.start)]


def scan(video: Video) -> Scan:
    return summarise(video, [difference for difference, _ in differences(video)])


def summarise(video: Video, samples: Sequence[Difference]) -> Scan:
    samples = without_overlays(samples)
    moves = find_moves(samples, video.size)
    return Scan(
        duration=video.duration,
        size=video.size,
        times=[sample.time for sample in samples],
        changes=find_changes(samples, moves, video.size),
        moves=moves,
    )
