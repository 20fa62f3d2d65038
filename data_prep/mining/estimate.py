"""`mine --estimate`: the price of a job, with no key, no download and no request to a model."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.mining.annotators.service import backend_class
from data_prep.mining.campaign import Campaign
from data_prep.mining.settings import Settings
from data_prep.mining.sources.find import Finder
from data_prep.mining.sources.source import Source
from data_prep.mining.units import mined
from data_prep.mining.work import Work, too_long
from data_prep.video.reader import Video

USUAL_SECONDS = 258  # The mean length of Video2GUI's videos, for those whose length is not known.


def estimate(sources: Sequence[str | Path], out: Path, route: str, settings: Settings) -> dict[str, Any]:
    """As if every source that is not yet done passed every filter, and no stretch of it were still."""
    campaign, counts = Campaign(route, out, settings), Counter[str]()
    finder, started = Finder(out, settings.download, campaign.route.articles), campaign.scratch.exists()
    stages: dict[str, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    asked = {stage: settings.annotator(stage) for stage in campaign.stages}
    backends = {stage: backend_class(config) for stage, config in asked.items()}
    total_seconds = 0.0
    for source in finder.distinct(finder.find([str(source) for source in sources])):
        if not isinstance(source, Source) or (seconds := _length(source)) is None:
            counts["unreadable"] += 1
        elif too_long(seconds, campaign.max_seconds):
            counts["too_long"] += 1
        elif started and mined(Work(source, campaign)):
            counts["done"] += 1
        else:
            counts["sources"] += 1
            total_seconds += seconds
            for stage, requests, load, output in campaign.route.demands(source, seconds, settings):
                if config := asked.get(stage):
                    tokens = requests * backends[stage].input_tokens(load, config), requests * output
                    stages[stage]["requests"] += requests
                    stages[stage]["input_tokens"] += tokens[0]
                    stages[stage]["output_tokens"] += tokens[1]
                    stages[stage]["dollars"] += config.known_price().of(*tokens, config.batch)
    return {name: counts[name] for name in ("sources", "done", "too_long", "unreadable")} | {
        "hours": total_seconds / 3600,
        "stages": {
            stage: {name: value if name == "dollars" else round(value) for name, value in figures.items()}
            for stage, figures in stages.items()
        },
        "dollars": float(sum(figures["dollars"] for figures in stages.values())),
    }


def _length(source: Source) -> float | None:
    if source.kind == "article":
        return 0
    try:
        return source.duration or (Video(source.path).duration if source.path else USUAL_SECONDS)
    except InputError:
        return None
