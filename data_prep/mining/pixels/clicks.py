"""A click is a rest that the screen answers, unless the answer is one that resting alone brings about."""

from collections.abc import Iterator, Sequence

from data_prep.mining.pixels.evidence import BODY, Guess, Response, Rest, extent
from data_prep.mining.pixels.gestures import LATENCY, between
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point, Size
from data_prep.video.places import around, distance, gap

DOUBTFUL = 0.3
LARGE, THUMB = 0.02, 0.005  # Of the screen.
FAINT = 0.2  # Of a change. A hover shade has less ink than this.
# Seconds.
HOVER = 0.1  # A hover effect begins within this time of the cursor's arrival,
FADE = 0.35  # and is over within this.
BURST_PAUSE = 0.3
LOADING = 2.0  # What follows a click this closely, with the cursor still there, is the rest of its answer.
LATE = 0.6  # A major change this soon after a rest still answers it.
PATIENCE = 3.0  # A change after a longer rest more likely came from the keyboard or by itself.
# Shares of the diagonal.
UNDER = 0.004
TOOLTIP_HEIGHT = 0.04
MENU_CORNER, MENU_MARGIN = 0.0105, 0.03
LEVEL = 0.004
TWO_ROWS = 0.08
# Shares of the height.
MENU_BARS = 0.15  # A menu that opens this high more likely drops from a bar.
STATUS_BAR = 0.94


def find_clicks(rests: Sequence[Rest], responses: Sequence[Response], size: Size) -> Iterator[Guess]:
    for rest, following in zip(rests, [*rests[1:], None], strict=False):
        last: Guess | None = None
        for burst in _bursts(_unprompted(rest, responses, size)):
            if last and burst[0].time - last.stop < LOADING and not _is_pressed(burst[0], rest.point, size):
                last = last._replace(stop=burst[-1].time) if any(response.major for response in burst) else last
            elif confidence := _confidence(rest, burst, size, again=last is not None):
                yield from [last] if last else []
                kind = "right_click" if _is_context_menu(burst, rest.point, size) else "click"
                if kind == "click" and _may_be_another(burst, rest, following, size):
                    confidence = min(confidence, DOUBTFUL)
                start = max(burst[0].time - LATENCY, rest.start)
                last = Guess(start, burst[-1].time, Action(type=kind, point=rest.point), confidence)
        if last is None or last.confidence < 0.5:
            until = min(rest.stop + LATE, following.start + HOVER if following else rest.stop + LATE)
            late = [response for response in between(responses, rest.stop, until) if _is_large(response)]
            under_way = any(response.major for response in between(responses, rest.start - LATE, rest.stop - 0.01))
            if late and not under_way and rest.stop - rest.start > 0.15:
                last = Guess(
                    max(rest.stop - 0.2, rest.start), late[-1].time, Action(type="click", point=rest.point), 0.6
                )
        yield from [last] if last else []


def _unprompted(rest: Rest, responses: Sequence[Response], size: Size) -> list[Response]:
    """What changed during the rest, without the hover effect of arriving, and without an animation under way."""
    kept: list[Response] = []
    previous = next(reversed(between(responses, rest.start - BURST_PAUSE, rest.start - 0.01)), None)
    for response in between(responses, rest.start, rest.stop - 0.01):
        waited = response.time - rest.start
        goes_on = previous and response.time - previous.time < 0.15 and gap(previous.box, response.box, size) < BODY
        fades = previous and goes_on and (previous.major or (waited < FADE and not response.major))
        if not kept and (fades or (waited < HOVER and not response.major)):
            previous = response
        elif not kept and not response.major and rest.stop - response.time < HOVER:
            continue  # The hover effect of leaving.
        elif not all(patch.box.y1 > STATUS_BAR for patch in response.patches) or rest.point.y > STATUS_BAR:
            kept.append(response)
    return kept


def _bursts(responses: Sequence[Response]) -> list[list[Response]]:
    bursts: list[list[Response]] = []
    for response in responses:
        if bursts and response.time - bursts[-1][-1].time < BURST_PAUSE:
            bursts[-1].append(response)
        else:
            bursts.append([response])
    return bursts


def _confidence(rest: Rest, burst: Sequence[Response], size: Size, again: bool) -> float:
    major, waited = any(response.major for response in burst), burst[0].time - rest.start
    nearest = min(response.gap(rest.point, size) for response in burst)
    boxes = [patch.box for response in burst for patch in response.patches]
    if again or waited > PATIENCE or not rest.start:
        pressed = _is_pressed(burst[0], rest.point, size) and len(burst) > 1
        return 0.55 if pressed else DOUBTFUL if major else 0.0
    if major:
        return 0.95 if nearest < BODY else 0.8
    if waited > 0.3 and all(_is_tooltip(patch.box, rest.point, size) for r in burst for patch in r.patches):
        return 0.0
    if nearest < UNDER:
        return 0.85
    if any(box.y1 - 0.01 < rest.point.y < box.y2 + 0.01 for box in boxes):  # A label and its switch.
        return 0.75
    return 0.55 if sum(patch.ink for r in burst for patch in r.patches) > 0.002 else DOUBTFUL


def _may_be_another(burst: Sequence[Response], rest: Rest, following: Rest | None, size: Size) -> bool:
    """A late hover effect, the grip on a slider, or a context menu of which compression has left only the words."""
    patches, point = [patch for response in burst for patch in response.patches], rest.point
    box, area = around(patch.box for patch in patches), sum(patch.area for patch in patches)
    width, height = extent(box, size)
    if _hangs_from(box, point, size, MENU_MARGIN) and box.x1 > point.x - UNDER and width < 0.3 and height > 0.04:
        return True
    if any(response.major for response in burst):
        return False
    slides = following and distance(point, following.point._replace(x=point.x), size) < LEVEL
    grips = slides and len(burst) == 1 and area < THUMB and _is_pressed(burst[0], point, size)
    # A press also shades back, and a selection clears another further off.
    shades_once = len(burst) <= 2 and height < TWO_ROWS and sum(patch.ink for patch in patches) < FAINT * area
    return bool(grips or shades_once)


def _is_large(response: Response) -> bool:
    return response.major and sum(patch.area for patch in response.patches) > LARGE


def _is_pressed(response: Response, point: Point, size: Size) -> bool:
    return not response.major and response.gap(point, size) < UNDER


def _is_tooltip(box: Box, point: Point, size: Size) -> bool:
    width, height = extent(box, size)
    beside = box.y1 > point.y or box.y2 < point.y
    return beside and height < TOOLTIP_HEIGHT and width > 1.3 * height and gap(box, point, size) < BODY


def _is_context_menu(burst: Sequence[Response], point: Point, size: Size) -> bool:
    """A panel of several rows appears with a corner at the cursor's tip, and nothing else does."""
    box = around(patch.box for response in burst for patch in response.patches)
    if sum(patch.area for response in burst for patch in response.patches) < 0.4 * box.area:
        return False
    width, height = extent(box, size)
    return _hangs_from(box, point, size, MENU_CORNER) and 0.05 < width < 0.3 and height > 0.05


def _hangs_from(box: Box, point: Point, size: Size, reach: float) -> bool:
    """A left corner is within `reach` of the point, and the point is below the menu bars."""
    return point.y > MENU_BARS and min(distance(Point(box.x1, y), point, size) for y in (box.y1, box.y2)) < reach
