"""Actions that last: typing, scrolling and dragging. Each leaves a pattern over several frames."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import NamedTuple

from data_prep.mining.pixels.evidence import BODY, Guess, Response, Rest, extent
from data_prep.mining.pixels.watching import Watched
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point, Size
from data_prep.video.differences import Patch
from data_prep.video.places import around, distance, gap

# Seconds.
LATENCY = 0.08  # From an input to the frame that shows it.
REACTION = 0.4
KEY_PAUSE = 1.5
SCROLL_PAUSE = 0.8
# Shares of the diagonal.
LINE_HEIGHT, LETTERS_WIDTH, WORD_GAP = 0.034, 0.04, 0.014
LEAST_KEYS = 3


def between(responses: Sequence[Response], start: float, stop: float) -> Sequence[Response]:
    first = bisect_left(responses, start, key=lambda response: response.time)
    return responses[first : bisect_right(responses, stop, key=lambda response: response.time)]


def find_typing(responses: Sequence[Response], size: Size) -> Iterator[Guess]:
    """Letter-sized changes that advance along one line."""
    for line in _lines(responses, size):
        # A caret that blinks before the first letter and after the last does not advance.
        ends = list(accumulate((patch.box.x1 for _, patch in line), max))
        advances = [place for place in range(1, len(line)) if ends[place] > ends[place - 1] + 1e-6]
        if len(advances) < 2 or len(advances) < 0.4 * (advances[-1] - advances[0]):
            continue
        keys = line[advances[0] - 1 : advances[-1] + 1]
        region = around(patch.box for _, patch in keys)._replace(x2=max(patch.box.x2 for _, patch in keys[-2:]))
        if not keys[0][1].area or keys[1][0] - keys[0][0] > 0.45:
            del keys[0]
        if not keys[-1][1].area and keys[-1][0] - keys[-2][0] > 0.4:
            del keys[-1]
        width, height = extent(region, size)
        if len(keys) < LEAST_KEYS or width < 1.25 * height:  # A busy sign is round.
            continue
        start = keys[0][0]
        if len(advances) < 4 and any(earlier.major for earlier in between(responses, start - REACTION, start)):
            continue  # Too soon for a person: the new page is still loading.
        for earlier in reversed(between(responses, start - 0.6, start - 0.01)):
            # The first key also wipes a placeholder or a selection.
            wiped = [
                p.box for p in earlier.patches if p.ink and p.area and gap(p.box, keys[0][1].box, size) < WORD_GAP / 2
            ]
            if wiped and extent(wiped[0], size)[1] <= LINE_HEIGHT and region.x1 - wiped[0].x1 < WORD_GAP * 2:
                start, region = earlier.time, region._replace(x1=min(region.x1, wiped[0].x1))
                break
        confidence = 0.9 if len(advances) > 2 else 0.6
        yield Guess(start - LATENCY, keys[-1][0], Action(type="type", text=""), confidence, region)


def _lines(responses: Sequence[Response], size: Size) -> list[list[tuple[float, Patch]]]:
    lines: list[list[tuple[float, Patch]]] = []
    growing: list[tuple[list[tuple[float, Patch]], list[float]]] = []  # With the time and place of the last advance.
    for response in responses:
        growing = [(line, last) for line, last in growing if response.time - last[0] < KEY_PAUSE]
        for patch in sorted(response.patches, key=lambda patch: patch.box.x1):
            width, height = extent(patch.box, size)
            if not patch.ink or width > LETTERS_WIDTH or height > LINE_HEIGHT:
                continue
            found = next((pair for pair in growing if _follows(pair[0][-1][1].box, patch.box, size)), None)
            if found is None and response.major:  # A new page is full of words that nobody typed.
                continue
            if found is None:
                growing.append(found := ([], [response.time, 0.0]))
                lines.append(found[0])
            line, last = found
            if line and line[-1][0] == response.time:  # Such as the rest of a placeholder.
                continue
            line.append((response.time, patch))
            if patch.box.x1 > last[1]:
                last[:] = response.time, patch.box.x1
    return lines


def _follows(last: Box, box: Box, size: Size) -> bool:
    shared = min(last.y2, box.y2) - max(last.y1, box.y1)
    return shared > 0.5 * min(last.y2 - last.y1, box.y2 - box.y1) and gap(last, box, size) < WORD_GAP


class _Slide(NamedTuple):
    time: float
    point: Point
    distance: float
    box: Box


def find_scrolls(watched: Watched) -> Iterator[Guess]:
    """Content slides under a cursor that stays where it is."""
    runs: list[list[_Slide]] = []
    for frame in watched.frames:
        if frame.shift and frame.cursor:
            slide, last = _Slide(frame.time, frame.cursor.point, *frame.shift), runs[-1][-1] if runs else None
            same_way = last and (last.distance > 0) == (slide.distance > 0)
            # Rows that look alike can make one frame seem to go the other way.
            if last and frame.time - last.time < (SCROLL_PAUSE if same_way else 0.25):
                runs[-1].append(slide)
            else:
                runs.append([slide])
    for run in runs:
        point, votes = run[0].point, sum(1 if slide.distance > 0 else -1 for slide in run)
        travel = sum(slide.distance for slide in run if slide.distance * votes > 0)
        over = gap(around(slide.box for slide in run), point, watched.size) < 2 * BODY
        if over and abs(travel) > 0.03:
            action = Action(type="scroll", direction="down" if travel > 0 else "up", point=point)
            yield Guess(run[0].time - LATENCY, run[-1].time, action, 0.9 if len(run) > 1 else 0.45)


def find_drags(rests: Sequence[Rest], responses: Sequence[Response], size: Size) -> Iterator[Guess]:
    """A move that leaves a mark along its way, made bit by bit; or one that takes a large part of the screen along."""
    for first, second in pairwise(rests):
        seconds, length = second.start - first.stop, distance(first.point, second.point, size)
        if not 0.2 < seconds < 6 or length < 1.5 * BODY:
            continue
        during = between(responses, first.stop, second.start)
        way = around([Box(*first.point, *first.point), Box(*second.point, *second.point)])
        crossed = [p.box for response in during for p in response.patches if gap(p.box, way, size) < BODY / 4]
        # A hover effect lights a whole control at once, beyond both ends of the way.
        gradual = all(max(extent(box, size)) < max(0.6 * length, 2 * BODY) for box in crossed)
        across, down = extent(way, size)
        marked = (
            second.trail > 0.8
            and (across > down or length > 3 * BODY)
            and gradual
            and not any(response.major for response in during)
        )
        calm = not between(responses, first.stop - 0.1, first.stop - 0.01) and not any(
            response.major for response in between(responses, second.start + 0.2, min(second.start + 0.4, second.stop))
        )
        carried = calm and sum(response.major for response in during) >= max(4, 8 * seconds)
        if marked or carried:
            action = Action(type="drag", point=first.point, end=second.point)
            yield Guess(max(first.stop - 0.3, first.start), second.start, action, 0.8 if marked else 0.6)
