"""Video2Action's two questions. Mining and the training samples both come from here, so they cannot disagree."""

import math
from collections.abc import Sequence

from data_prep.mining.annotators.base import Still
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.excerpt import small_frames
from data_prep.mining.videoagenttrek.replies import Event
from data_prep.video.clips import Span
from data_prep.video.reader import Video

PROMPTS = Prompts(__file__)
CLIP_SECONDS, DETECTION_FPS, AFTERMATH = 10, 4, 0.5
PARAMETER_FRAMES, SLOWEST, FASTEST = 20, 4, 30
# Each question comes to under 20,000 tokens of Qwen2.5-VL.
DETECTION_SIDE, PARAMETER_SIDE = 728, 1120


def clips(start: float, stop: float) -> list[Span]:
    edges = (start + CLIP_SECONDS * number for number in range(math.ceil((stop - start) / CLIP_SECONDS)))
    return [(edge, min(edge + CLIP_SECONDS, stop)) for edge in edges if stop - edge >= 2 / DETECTION_FPS]


def detection_question(video: Video, clip: Span) -> list[str | Still]:
    return [*_timed_frames(video, *clip, DETECTION_FPS, DETECTION_SIDE), PROMPTS("detect")]


def parameter_fps(seconds: float) -> int:
    return min(max(math.floor(PARAMETER_FRAMES / seconds), SLOWEST), FASTEST)


def parameter_question(video: Video, event: Event) -> list[str | Still]:
    """`event` is in the video's time. Of one that outlasts a clip, the end is shown: that is where all the text is."""
    stop = event.end_time + AFTERMATH
    fps = parameter_fps(stop - (start := max(event.start_time, stop - CLIP_SECONDS)))
    side = PARAMETER_SIDE if (stop - start) * fps <= PARAMETER_FRAMES + 1 else DETECTION_SIDE
    return [*_timed_frames(video, start, stop, fps, side), PROMPTS("parameters", action=event.action_type)]


def _timed_frames(video: Video, start: float, stop: float, fps: int, side: int) -> Sequence[str | Still]:
    times = [place / fps for place in range(math.ceil((stop - start) * fps - 1e-6))]
    images = small_frames(video, [start + time for time in times], side)
    return [part for time, image in zip(times, images, strict=True) for part in (f"[{time:.2f}]", Still(image))]
