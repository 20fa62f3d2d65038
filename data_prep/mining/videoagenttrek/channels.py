"""`channels`: take a channel whole when enough of a sample of its videos are good screen recordings."""

import heapq
import re
from collections.abc import Iterator, Sequence
from datetime import date
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.mining.annotators.base import BadReply, Halt, Still, digest
from data_prep.mining.campaign import Campaign
from data_prep.mining.excerpt import small_frames
from data_prep.mining.run import running, until_answered, write_found
from data_prep.mining.settings import Settings
from data_prep.mining.sources.find import Finder, Found
from data_prep.mining.sources.sites import Unavailable, look_up
from data_prep.mining.sources.source import Source
from data_prep.mining.videoagenttrek.replies import Review
from data_prep.mining.videoagenttrek.video2action import PROMPTS
from data_prep.mining.work import Filtered, Work
from data_prep.records.rejects import Reject

SHARE, MAX_YEARS = 0.8, 5  # The paper's.
FRAMES, SIDE = 8, 768


def channels(seeds: Sequence[str | Path], out: Path, settings: Settings, sample: int) -> dict[str, Any]:
    """`seeds` are videos, as `mine` takes them. Their channels are the candidates."""
    campaign, finder, verdicts = (
        Campaign("videoagenttrek", out, settings),
        Finder(out, settings.download),
        dict[str, str](),
    )
    found = finder.find([str(seed) for seed in seeds])
    addresses = list(dict.fromkeys(item.channel_url for item in found if isinstance(item, Source) and item.channel_url))
    if not addresses:
        raise InputError("no source names its channel; a table needs a channel_url column")

    def taken() -> Iterator[Found]:
        for address in addresses:
            try:
                videos = look_up(_uploads(address), settings.download)
            except Unavailable as error:
                yield Reject(file=address, reason=str(error))
                continue
            chosen = heapq.nsmallest(sample, videos, key=lambda video: digest(video.id))
            faults = until_answered(lambda: campaign.each(lambda v: fault(v, campaign), chosen), annotators)  # noqa: B023
            passed = faults.count(None)
            whole = is_taken(passed, len(chosen))
            why = "; ".join(sorted(set(filter(None, faults))))
            verdicts[address] = f"{'taken' if whole else 'left'}, {passed} of {len(chosen)} pass{why and f' ({why})'}"
            yield from videos if whole else ()

    with running(campaign, ["review"]) as annotators:
        summary = write_found(finder.distinct(taken()), campaign, "channels", addresses)
    return {"channels": verdicts, **summary}


def is_taken(passed: int, sampled: int) -> bool:
    return sampled > 0 and passed / sampled >= SHARE


def is_recent(uploaded: str | None, today: date) -> bool:
    """Dates come as 20240131 or 2024-01-31. One that is not known is not held against a video."""
    digits = re.sub(r"\D", "", uploaded or "")[:8]
    return len(digits) < 8 or digits >= f"{today.year - MAX_YEARS}{today:%m%d}"


def fault(source: Source, campaign: Campaign) -> str | None:
    work = Work(source, campaign)
    try:
        work.open_video()
        if not is_recent(work.source.upload_date, date.today()):
            return f"over {MAX_YEARS} years old"
        if work.video.size.width <= work.video.size.height:
            return "not landscape"
        if not work.captions:
            return "no captions"
        times = [(place + 0.5) * work.video.duration / FRAMES for place in range(FRAMES)]
        prompt = PROMPTS("review", captions=" ".join(caption.text for caption in work.captions)[:500])
        review = work.ask("review", [*map(Still, small_frames(work.video, times, SIDE)), prompt], Review)
    except Halt:
        raise
    except (BadReply, Filtered, InputError) as error:
        return str(error)
    return next((f"fails {name}" for name, value in review if value is False), None)


def _uploads(channel: str) -> str:
    """YouTube lists a bare channel as its tabs."""
    bare = re.fullmatch(r"https?://(www\.)?youtube\.com/(@|channel/|c/|user/)[^/]+/?", channel)
    return f"{channel.rstrip('/')}/videos" if bare else channel
