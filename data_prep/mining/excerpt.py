"""Stretches of a video as part of a question: an MP4 with its sound, or frames with their times."""

import math
import tempfile
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from PIL import Image

from data_prep.mining.annotators.base import Still
from data_prep.mining.sources.captions import Caption, clock
from data_prep.mining.sources.sound import add_sound, read_sound
from data_prep.records.geometry import Size
from data_prep.video.clips import Timeline, write_clip
from data_prep.video.reader import Video


def small_frames(video: Video, times: Sequence[float], side: int) -> Iterator[Image.Image]:
    """At these rising times, decoded and shrunk one by one."""
    scale = min(side / max(video.size), 1)
    size = Size(*(max(round(length * scale), 1) for length in video.size))
    uses = Counter(map(video.number_at, times))
    for number, frame in video.decode(list(uses)):
        yield from [video.image(frame, size)] * uses[number]


@dataclass(frozen=True)
class Excerpt:
    video: Video
    checksum: str
    timeline: Timeline
    first: float = 0.0  # What the model's clock shows at the first frame.

    @property
    def identity(self) -> str:
        """By its source and not its bytes, which would change with the encoder's version and be paid for again."""
        return f"{self.checksum}{[(round(a, 3), round(b, 3)) for a, b in self.timeline.spans]}{self.first}"

    @property
    def duration(self) -> float:
        return self.timeline.duration

    @cached_property
    def sound(self) -> np.ndarray | None:
        return read_sound(self.video.path, self.timeline.spans)

    def mp4(self) -> bytes:
        return self._encoded

    @cached_property
    def _encoded(self) -> bytes:
        with tempfile.TemporaryDirectory() as folder:
            write_clip(self.video, self.timeline.spans, silent := Path(folder, "silent.mp4"))
            if self.sound is None:
                return silent.read_bytes()
            add_sound(silent, self.sound, path := Path(folder, "clip.mp4"))
            return path.read_bytes()

    def frames(self, fps: float, side: int) -> Iterator[str | Still]:
        times = [place / fps for place in range(max(math.ceil(self.duration * fps - 1e-6), 1))]
        images = small_frames(self.video, [self.timeline.to_source(time) for time in times], side)
        for time, image in zip(times, images, strict=True):
            yield from (f"[{clock(self.first + time)}]", Still(image))

    def narration(self, captions: Sequence[Caption], since: float | None = None) -> str:
        """On the model's clock. What was said over a stretch that was cut out stands at the cut."""
        start, stop = self.timeline.spans[0][0] if since is None else since, self.timeline.spans[-1][1]
        return "\n".join(
            f"[{clock(int(self.first + self.timeline.to_clip(caption.start)))}] {caption.text}"
            for caption in captions
            if caption.start < stop and caption.stop > start
        )
