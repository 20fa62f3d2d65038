"""Actions that last: typing, scrolling and dragging. Each leaves a pattern over several frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import pairwise

from data_prep.mining.pixels.evidence import BODY, Guess, Response, Rest, extent
from data_prep.mining.pixels.watching import Watched
from data_prep.mining.video.places import around, distance, gap
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Size

# Seconds.
LATENCY = 0.08  # From an input to the frame that shows it.
KEY_PAUSE = 1.2
SCROLL_PAUSE = 0.8
# Shares of the diagonal.
LINE_HEIGHT, LETTERS_WIDTH, WORD_GAP = 0.034, 0.04, 0.014
LEAST_KEYS = 3


def between(responses: Sequence[Response], start: float, stop: float) -> Sequence[Response]:
    first = bisect_left(responses, start, key=lambda response: response.time)
    return responses[first : bisect_right(responses, stop, key=lambda response: response.time)]


def find_typing(responses: Sequence[Response], size: Size) -> Iterator[Guess]:
    """Letter-sized changes that advance along one line."""
    open_lines: list[list[tuple[float, Box]]] = []
    lines = []
    for response in responses:
        open_lines = [line for line in open_lines if response.time - line[-1][0] < KEY_PAUSE]
        for patch in response.patches:
            width, height = extent(patch.box, size)
            if not patch.ink or width > LETTERS_WIDTH or height > LINE_HEIGHT:
                continue
            line = next((line for line in open_lines if _follows(line[-1][1], patch.box, size)), None)
            if line is None:
                lines.append(line := [])
                open_lines.append(line)
            line.append((response.time, patch.box))
    for line in lines:
        # A caret that blinks before the first letter and after the last does not advance.
        ends = [max(box.x2 for _, box in line[: place + 1]) for place in range(min(len(line), 500))]
        advances = [place for place in range(1, len(ends)) if ends[place] > ends[place - 1]]
        keys = line[advances[0] - 1 : advances[-1] + 1] if advances else []
        if len(keys) > 1 and keys[1][0] - keys[0][0] > 0.45 and keys[0][1].x2 <= ends[0] and len(advances) > 2:
            keys = keys[1:]
        if len({time for time, _ in keys}) < LEAST_KEYS or len(advances) < 2 or len(advances) < 0.4 * (len(keys) - 1):
            continue
        start, region = keys[0][0], around(box for _, box in line[: advances[-1] + 1])
        for earlier in reversed(between(responses, start - 0.4, start - 0.01)):
            # The first key also wipes a placeholder or a selection.
            wiped = [p.box for p in earlier.patches if gap(p.box, keys[0][1], size) < WORD_GAP / 2]
            if wiped and extent(wiped[0], size)[1] <= LINE_HEIGHT and region.x1 - wiped[0].x1 < WORD_GAP * 2:
                start, region = earlier.time, region._replace(x1=min(region.x1, wiped[0].x1))
        confidence = 0.9 if len(advances) > 2 else 0.6
        yield Guess(start - LATENCY, keys[-1][0], Action(type="type", text=""), confidence, region)


def _follows(last: Box, box: Box, size: Size) -> bool:
    shared = min(last.y2, box.y2) - max(last.y1, box.y1)
    return shared > 0.5 * min(last.y2 - last.y1, box.y2 - box.y1) and gap(last, box, size) < WORD_GAP


def find_scrolls(watched: Watched, rests: Sequence[Rest]) -> Iterator[Guess]:
    """Content slides under a cursor that stays where it is."""
    runs: list[list] = []
    for frame in watched.frames:
        if frame.shift and frame.cursor:
            last = runs[-1][-1] if runs else None
            same_way = last and (last.shift.distance > 0) == (frame.shift.distance > 0)
            if last and same_way and frame.time - last.time < SCROLL_PAUSE:
                runs[-1].append(frame)
            else:
                runs.append([frame])
    for run in runs:
        point, travel = run[0].cursor.point, sum(frame.shift.distance for frame in run)
        over = gap(around(frame.shift.box for frame in run), point, watched.size) < 2 * BODY
        if over and abs(travel) > 0.03:
            action = Action(type="scroll", direction="down" if travel > 0 else "up", point=point)
            yield Guess(run[0].time - LATENCY, run[-1].time, action, 0.9 if len(run) > 1 else 0.45)


def find_drags(rests: Sequence[Rest], responses: Sequence[Response], size: Size) -> Iterator[Guess]:
    """A move that leaves a mark along its way, made bit by bit; or one that takes a large part of the screen along."""
    for first, second in pairwise(rests):
        seconds, length = second.start - first.stop, distance(first.point, second.point, size)
        if not 0.2 < seconds < 6 or length < BODY:
            continue
        during = between(responses, first.stop, second.start)
        way = around([Box(*first.point, *first.point), Box(*second.point, *second.point)])
        crossed = [p.box for response in during for p in response.patches if gap(p.box, way, size) < BODY / 4]
        # A hover effect lights a whole control at once, beyond both ends of the way.
        gradual = all(max(extent(box, size)) < max(0.6 * length, 2 * BODY) for box in crossed)
        marked = second.trail > 0.8 and gradual and not any(response.major for response in during)
        calm = not between(responses, first.stop - 0.1, first.stop - 0.01) and not any(
            response.major for response in between(responses, second.start + 0.2, min(second.start + 0.4, second.stop))
        )
        carried = calm and sum(response.major for response in during) >= max(4, 8 * seconds)
        if marked or carried:
            action = Action(type="drag", point=first.point, end=second.point)
            yield Guess(max(first.stop - 0.3, first.start), second.start, action, 0.8 if marked else 0.6)
