"""Short videos for a model to watch, and the way back from their times to the source's."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av

from data_prep.jobs.atomic import replacing
from data_prep.records.geometry import Size
from data_prep.video.reader import Video

Span = tuple[float, float]


@dataclass(frozen=True)
class Timeline:
    """Stretches of a source video, in order, joined end to end."""

    spans: tuple[Span, ...]

    @property
    def duration(self) -> float:
        return sum(stop - start for start, stop in self.spans)

    def to_source(self, clip_seconds: float) -> float:
        left = max(clip_seconds, 0.0)
        for start, stop in self.spans:
            if left < stop - start - 1e-9:
                return start + max(left, 0.0)
            left -= stop - start
        return self.spans[-1][1]

    def to_clip(self, source_seconds: float) -> float:
        """A time that was cut out maps to the cut."""
        return sum(min(max(source_seconds - start, 0.0), stop - start) for start, stop in self.spans)


def write_clip(video: Video, spans: Sequence[Span], path: Path, fps: int = 4, longest_side: int = 1280) -> Timeline:
    """A silent MP4. The same arguments give the same bytes, so that replies can be cached by content."""
    inside = ((max(start, 0.0), min(stop, video.duration)) for start, stop in sorted(spans))
    timeline = Timeline(tuple((start, stop) for start, stop in inside if stop > start))
    if not timeline.spans:
        raise ValueError(f"no part of {list(spans)} lies within {video.path}")
    count = max(math.ceil(timeline.duration * fps - 1e-6), 1)
    repeats = Counter(video.number_at(timeline.to_source(place / fps)) for place in range(count))
    scale = min(longest_side / max(video.size), 1.0)
    size = Size(*(max(round(side * scale / 2), 1) * 2 for side in video.size))
    with replacing(path) as scratch, av.open(str(scratch), "w", "mp4", {"fflags": "+bitexact"}) as container:
        stream = container.add_stream("libx264", fps, {"crf": "26", "preset": "superfast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = size
        place = 0
        for number, source in video.decode(sorted(repeats)):
            frame = av.VideoFrame.from_image(video.image(source, size)).reformat(format="yuv420p")
            for _ in range(repeats[number]):
                frame.pts, place = place, place + 1
                container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return timeline
