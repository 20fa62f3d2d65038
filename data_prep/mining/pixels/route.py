"""Mining with no model service: follow the cursor, and infer each action from how the screen answers."""

from collections.abc import Iterator
from itertools import groupby

from data_prep.mining.pixels.actions import find_actions, why_not_a_screen
from data_prep.mining.pixels.reading import shared_reader
from data_prep.mining.pixels.steps import Mined, make_steps
from data_prep.mining.pixels.watching import watch
from data_prep.mining.routes import Route
from data_prep.mining.sources.captions import said
from data_prep.mining.work import Filtered, Found, Work
from data_prep.records.schema import Record, Step
from data_prep.video.screenshots import save_screenshot

LEAD_IN = 4.0  # Seconds: people say what they will do before they do it.


def mine(work: Work) -> Iterator[Record]:
    reader, watched = shared_reader(), watch(work.video)
    if why := why_not_a_screen(watched):
        raise Filtered("screen", why)
    steps = [mined and _found(work, mined) for mined in make_steps(work.video, watched, find_actions(watched), reader)]
    if not any(steps):
        raise Filtered("actions", "the screen never clearly answers the cursor")
    if doubtful := sum(not present for present, _ in groupby(steps, bool)):
        work.drop("doubt", f"it is split at {doubtful} places where an action could not be made out")
    if work.source.title or not work.captions:
        yield from work.trajectories(0, _title(work), steps, "desktop")
        return
    for number, run in enumerate([found for found in run if found] for present, run in groupby(steps, bool) if present):
        spoken = said(work.captions, (run[0].step.time or 0) - LEAD_IN, run[-1].step.time or 0)
        yield from work.trajectories(number, spoken or _title(work), run, "desktop")


def _title(work: Work) -> str:
    return work.source.title or " ".join(work.video.path.stem.replace("_", " ").split()) or work.video.path.name


def _found(work: Work, mined: Mined) -> Found:
    folder = (work.frames / work.checksum[:8]).relative_to(work.campaign.out).as_posix()
    image = save_screenshot(mined.screenshot, mined.screenshot_time, work.campaign.out, folder)
    step = Step(image=image, action=mined.action, time=round(mined.time, 3), description=mined.description)
    return Found(step, {"screenshot_time": round(mined.screenshot_time, 3), "confidence": round(mined.confidence, 2)})


ROUTE = Route(mine, max_seconds=3600)
