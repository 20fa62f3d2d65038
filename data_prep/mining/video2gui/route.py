"""The method of Video2GUI (arXiv 2605.14747), from a video that passed the metadata filter."""

import math
from collections.abc import Iterator, Sequence

from data_prep.mining.annotators.base import Load
from data_prep.mining.filters import metadata, quality
from data_prep.mining.routes import Demand, Route
from data_prep.mining.settings import Settings
from data_prep.mining.sources.source import Source
from data_prep.mining.timing import Moment, moments
from data_prep.mining.video2gui.actions import MOBILE, TYPES
from data_prep.mining.video2gui.extraction import PROMPTS, extract
from data_prep.mining.video2gui.grounding import Target, first_point
from data_prep.mining.work import Filtered, Work
from data_prep.records.geometry import Point
from data_prep.records.schema import Record
from data_prep.video.clips import Timeline

# For estimates. The share of pointer actions and the thinking are the paper's; the rest is the size of our replies.
POINTER_SHARE, THINKING_TOKENS, ACTION_TOKENS, GROUNDING_TOKENS, FRAMES_TRIED = 0.7, 1450, 170, 400, 1.2


def mine(work: Work) -> Iterator[Record]:
    quality.check(work)

    spans = [(0.0, work.video.duration)] if work.settings.paper else work.scan.active_spans()
    if not spans:
        raise Filtered("still", "nothing moves in it")
    threads = extract(work, spans)

    seen = [(sighting, thread.task.platform) for thread in threads for sighting in thread.actions if sighting]
    targets = [Target(work, sighting.action, platform) for sighting, platform in seen]
    types, times = [TYPES[s.action.action_type] for s, _ in seen], [s.time for s, _ in seen]

    def when(points: Sequence[Point | None] = ()) -> list[Moment]:
        exact = work.settings.paper
        return list(map(Moment, times)) if exact else moments(work.scan, types, times, points, Timeline(tuple(spans)))

    located = work.each(lambda pair: pair[0].locate(pair[1]), zip(targets, when(), strict=True))
    # Now that the points are known, the cursor's path tells which change belongs to which action.
    final = zip(targets, when(list(map(first_point, located))), located, strict=True)
    grounded = iter(work.each(lambda known: Target.step(*known), final))

    for number, thread in enumerate(threads):
        task, steps = thread.task, [next(grounded) if sighting else None for sighting in thread.actions]
        kept = task.model_dump(include={"dense_caption", "plan", "website"})
        platform = "mobile" if task.platform in MOBILE else "web" if task.website else "desktop"
        yield from work.trajectories(number, task.instruction, steps, platform, task.software, os=task.platform, **kept)


def demands(source: Source, seconds: float, settings: Settings) -> Iterator[Demand]:
    yield from metadata.demands(source)
    yield from quality.demands(seconds)
    actions, windows = seconds / 60 * settings.actions_per_minute, math.ceil(seconds / settings.window_seconds)
    written = actions * ACTION_TOKENS / windows
    text = PROMPTS.tokens("extract") + 800 + written * (windows - 1) / 2 + 4 * seconds / windows
    yield Demand("extract", windows, Load(text, video_seconds=seconds / windows), written + THINKING_TOKENS)
    frame = Load(PROMPTS.tokens("ground") + 400, images=1, pixels=1920 * 1080)
    yield Demand("ground", actions * POINTER_SHARE * FRAMES_TRIED, frame, GROUNDING_TOKENS)


ROUTE = Route(mine, ("metadata", "quality", "extract", "ground"), demands, metadata.select, max_seconds=12 * 60)
