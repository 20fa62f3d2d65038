"""ScreenFilter: the stretches in which a cursor is on the screen, which is when somebody operates it."""

import math
from collections.abc import Sequence

from data_prep.jobs.atomic import write_text
from data_prep.mining.work import Work
from data_prep.records.stored import Versioned
from data_prep.video.clips import Span

FPS, SHARE, SHORTEST, LONGEST_GAP = 2, 0.8, 6.0, 2.0  # The paper's. The last two are seconds.


class Presence(Versioned):
    cursor: list[bool]  # FPS times a second.


def screen_filter(work: Work) -> list[Span]:
    if not (path := work.stored("cursor")).exists():
        from data_prep.mining.pixels.watching import watch

        watched, count = watch(work.video), math.ceil(work.video.duration * FPS)
        seen = [watched.cursor_at(place / FPS) is not None for place in range(count)]
        write_text(path, Presence(cursor=seen).model_dump_json())
    return [(start, min(stop, work.video.duration)) for start, stop in cursor_spans(Presence.load(path).cursor)]


def cursor_spans(cursor: Sequence[bool]) -> list[Span]:
    runs: list[list[int]] = []
    for place in (place for place, seen in enumerate(cursor) if seen):
        if not runs or place - runs[-1][-1] - 1 > LONGEST_GAP * FPS:
            runs.append([])
        runs[-1].append(place)
    spans = ((run[0], run[-1] + 1, len(run)) for run in runs)
    return [(a / FPS, b / FPS) for a, b, seen in spans if b - a >= SHORTEST * FPS and seen / (b - a) >= SHARE]
