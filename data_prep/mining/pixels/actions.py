"""All that the rules find in a video, in order, with each change on the screen explained only once."""

from collections.abc import Iterable, Sequence

from data_prep.mining.pixels.clicks import find_clicks
from data_prep.mining.pixels.evidence import BODY, Guess, Response, Rest, find_responses, find_rests
from data_prep.mining.pixels.gestures import LATENCY, between, find_drags, find_scrolls, find_typing
from data_prep.mining.pixels.watching import Watched
from data_prep.records.actions import Action
from data_prep.records.geometry import Size
from data_prep.video.events import is_major
from data_prep.video.places import distance, gap

ECHO = 0.7  # Seconds for which the screen may go on answering an action.
SLOW_ANSWER = 2.0
MOST_CROWDED = 0.3
MOST_RESTLESS = 0.5
LEAST_RESTS = 2


def why_not_a_screen(watched: Watched) -> str | None:
    """Why this is not a recording of one screen that someone points at."""
    restless = sum(is_major(frame.difference.patches) for frame in watched.frames) / len(watched.frames)
    if restless > MOST_RESTLESS:
        return f"{restless:.0%} of its frames change all over, as camera footage does"
    if watched.crowded > MOST_CROWDED:
        return "it shows several cursors at once"
    return "no cursor moves in it" if len(find_rests(watched)) < LEAST_RESTS else None


def find_actions(watched: Watched) -> list[Guess]:
    size, rests, responses = watched.size, find_rests(watched), find_responses(watched)
    guesses: list[Guess] = []
    typing = find_typing(find_responses(watched, wary=False), size)
    for guess in (*find_drags(rests, responses, size), *find_scrolls(watched), *typing):
        if not any(guess.start < other.stop and other.start < guess.stop for other in guesses):
            guesses.append(guess)
    explained = {
        r.time for g in guesses for r in between(responses, g.start, g.stop + (ECHO if g.confidence > 0.5 else 0))
    }
    left = [response for response in responses if response.time not in explained]
    clicks = [_unless_by_key(click, guesses, rests) for click in _once(find_clicks(rests, left, size), size)]
    guesses += [click for click in clicks if not any(_is_grip(click, guess) for guess in guesses)]
    guesses += _silent_clicks(guesses, rests, size)
    return sorted(guesses + _unexplained(guesses, left), key=lambda guess: guess.start)


def _once(clicks: Iterable[Guess], size: Size) -> list[Guess]:
    """The tracker can lose the cursor when the screen changes under it, and then one click has two rests."""
    kept: list[Guess] = []
    for click in clicks:
        points = [guess.action.point for guess in (*kept[-1:], click) if guess.action and guess.action.point]
        if len(points) == 2 and click.start - kept[-1].stop < ECHO and distance(points[0], points[1], size) < BODY / 2:
            kept[-1] = kept[-1]._replace(stop=click.stop, confidence=max(kept[-1].confidence, click.confidence))
        else:
            kept.append(click)
    return kept


def _is_grip(click: Guess, guess: Guess) -> bool:
    """The press that begins a drag, or the release that ends it."""
    if not guess.action or not click.action or guess.action.type != "drag":
        return False
    return (
        click.action.point in (guess.action.point, guess.action.end) and guess.start - 1 < click.start < guess.stop + 1
    )


def _unless_by_key(click: Guess, lasting: Sequence[Guess], rests: Sequence[Rest]) -> Guess:
    """After typing, a change with the cursor where it was is a key's doing; but which key cannot be seen."""
    arrived = max(rest.start for rest in rests if rest.start <= click.start)
    typed = any(guess.region and arrived < guess.stop < click.start + LATENCY for guess in lasting)
    return click._replace(action=None, confidence=0.0) if typed else click


def _silent_clicks(guesses: Sequence[Guess], rests: Sequence[Rest], size: Size) -> list[Guess]:
    """A click in a text field may show nothing but a caret. The typing that follows there gives it away."""
    found = []
    for typing in guesses:
        since = max((guess.stop for guess in guesses if guess.start < typing.start), default=0.0)
        if not typing.region:
            continue
        line = typing.region._replace(x2=1.0)
        visits = [rest for rest in rests if since < rest.start < typing.start and gap(line, rest.point, size) < BODY]
        if visits:
            rest = min(reversed(visits), key=lambda rest: rest.shape != "beam")
            time = min(rest.start + 0.3, rest.stop, typing.start - LATENCY)
            sure = rest.shape == "beam" and gap(line, rest.point, size) < BODY / 3
            found.append(Guess(time, time, Action(type="click", point=rest.point), 0.65 if sure else 0.3))
    return found


def _unexplained(guesses: Sequence[Guess], responses: Sequence[Response]) -> list[Guess]:
    """Major changes that no action accounts for: a shortcut, a cut, or a missed click."""
    known = {r.time for guess in guesses for r in between(responses, guess.start, guess.stop + SLOW_ANSWER)}
    return [Guess(r.time, r.time, None, 0.0) for r in responses if r.major and r.time not in known]
