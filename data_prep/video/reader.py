"""The frame that a player shows at a given time, whatever the container, codec or frame rate."""

from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np
from PIL import Image

from data_prep.errors import InputError
from data_prep.records.geometry import Size

MAX_PIXELS = 8192 * 8192
MAX_SECONDS = 24 * 3600
# Containers round times to a millisecond, so 1/30 s must still find the frame stored at 0.034.
SLACK = 1e-3
# Left to itself FFmpeg also opens playlists, which can name other files and addresses.
CONTAINERS = "mov,matroska,avi,flv,mpegts,mpeg,asf,ogg,gif"

Frames = Iterator[tuple[int, av.VideoFrame]]  # With their stamps.


class Planes(NamedTuple):
    """An upright frame as the codec holds it: brightness, and two colour planes of half the size."""

    y: np.ndarray
    u: np.ndarray
    v: np.ndarray


class Video:
    """Time 0 is the first frame. Holds no open file, so it pickles and threads may share it."""

    def __init__(self, path: Path | str) -> None:
        self.path = Path(path)
        with self._open() as (container, stream):
            origin, first = next(_frames(container, stream), (0, None))
            if first is None:
                raise self._damaged("it holds no frame")
            self._turns = round(first.rotation / 90) % 4  # Quarter turns, anticlockwise.
            self._stored = Size(round(first.width * (stream.sample_aspect_ratio or 1)), first.height)
            self._origin, self._tick = origin, float(stream.time_base)
        self.size = Size(*self._stored[::-1]) if self._turns % 2 else self._stored
        self._index()

    def frames_at(self, times: Sequence[float]) -> list[Image.Image]:
        """Full-size upright RGB frames, in the order asked. Times beyond either end give that end's frame."""
        numbers = [self.number_at(time) for time in times]
        images = {number: self.image(frame) for number, frame in self.decode(sorted(set(numbers)))}
        return [images[number] for number in numbers]

    def number_at(self, seconds: float) -> int:
        return max(bisect_right(self.times, seconds + SLACK) - 1, 0)

    def decode(self, numbers: Sequence[int]) -> Iterator[tuple[int, av.VideoFrame]]:
        """The frames with these rising numbers, one in memory at a time."""
        with self._open() as (container, stream):
            needed = {self._stamps[number] for number in numbers}
            frames, reached = _frames(container, stream, needed), -1
            shown: av.VideoFrame | None = None
            ahead: tuple[int, av.VideoFrame] | None = None
            for number in numbers:
                wanted = self._stamps[number]
                key = bisect_right(self._keys, wanted) - 1
                if key > 0 and self._keys[key] > self._stamps[reached + 1]:
                    frames, ahead = self._seek(container, stream, key, wanted, needed), None
                # Some packets give no frame of their own, such as an interlaced frame's second field.
                stamp = None
                while stamp != wanted and (ahead := ahead or next(frames, None)) and ahead[0] <= wanted:
                    (stamp, shown), ahead = ahead, None
                    if shown.is_corrupt:
                        raise self._damaged(f"a frame near {self.times[number]:.1f} s is corrupt")
                if shown is None or (stamp != wanted and not ahead and number < len(self.times) - 1):
                    raise self._damaged(f"the frame at {self.times[number]:.1f} s cannot be decoded")
                reached = number
                yield number, shown

    def image(self, frame: av.VideoFrame, size: Size | None = None) -> Image.Image:
        width, height = size or self.size
        if self._turns % 2:
            width, height = height, width
        pixels = frame.to_ndarray(width=width, height=height, format="rgb24", interpolation="BICUBIC")
        return Image.fromarray(np.ascontiguousarray(np.rot90(pixels, self._turns)))

    def planes(self, frame: av.VideoFrame) -> Planes:
        """Without a copy for ordinary video."""
        if frame.format.name not in ("yuv420p", "yuvj420p") or (frame.width, frame.height) != self._stored:
            frame = frame.reformat(*self._stored, format="yuv420p")
        rows = map(_pixels, frame.planes)
        if self._turns:
            return Planes(*(np.ascontiguousarray(np.rot90(plane, self._turns)) for plane in rows))
        return Planes(*rows)

    def has_key_frame(self, after: int, until: int) -> bool:
        """Whether the encoder started afresh between two frames, which makes a still screen flicker."""
        return bisect_right(self._keys, self._stamps[after]) != bisect_right(self._keys, self._stamps[until])

    def _index(self) -> None:
        """List every frame's time without decoding, and see whether the file holds all that it promises."""
        lengths: dict[int, int] = {}
        keys, last_of_any_stream = [], 0.0
        with self._open() as (container, stream):
            for packet in container.demux():
                stamp = _stamp(packet, container)
                if stamp is None or not packet.size:
                    continue
                last_of_any_stream = max(last_of_any_stream, float((stamp + (packet.duration or 0)) * packet.time_base))
                if packet.stream.index != stream.index:
                    continue
                if packet.is_corrupt:
                    raise self._damaged("it is cut short")
                if packet.is_keyframe:
                    keys.append(stamp)
                if stamp >= self._origin and not packet.is_discard:
                    lengths[stamp] = packet.duration or 0
            promised = (container.duration or 0) / av.time_base
        self._stamps, self._keys = sorted(lengths) or [self._origin], sorted(keys)
        self.times = [(stamp - self._origin) * self._tick for stamp in self._stamps]
        usual = float(np.median(np.diff(self.times))) if len(self.times) > 1 else 0.04
        self.duration = self.times[-1] + (lengths.get(self._stamps[-1], 0) * self._tick or usual)
        if last_of_any_stream < promised - max(1.0, 0.02 * promised):
            raise self._damaged(f"it is cut short at {self.duration:.0f} s of {promised:.0f} s")
        if self.duration > MAX_SECONDS:
            raise InputError(f"{self.path} lasts longer than the limit of {MAX_SECONDS // 3600} hours; split it")

    def _seek(self, container: Any, stream: Any, key: int, wanted: int, needed: set[int]) -> Frames:
        """Containers without an index land late, so step back until the first frame is early enough."""
        for stamp in (*self._keys[max(key - 2, 0) : key + 1][::-1], self._keys[0] - round(1 / self._tick)):
            container.seek(stamp, stream=stream)
            frames = _frames(container, stream, needed)
            if (first := next(frames, None)) is not None and first[0] <= wanted:
                return chain([first], frames)
        raise self._damaged("seeking in it fails")

    @contextmanager
    def _open(self) -> Iterator[tuple[Any, Any]]:
        if not self.path.is_file():
            raise InputError(f"{self.path} does not exist")
        try:
            options = {"format_whitelist": CONTAINERS}
            with av.open(str(self.path.resolve()), container_options=options) as container:
                streams = [s for s in container.streams.video if not s.disposition & s.disposition.attached_pic]
                if not streams or streams[0].codec_context is None:
                    raise InputError(f"{self.path} holds no video that FFmpeg can decode")
                if streams[0].codec_context.width * streams[0].codec_context.height > MAX_PIXELS:
                    raise InputError(f"{self.path} has frames larger than the limit of 8192 x 8192; scale it down")
                # Videos are spread over processes, and one thread also reports damage the same way every time.
                streams[0].codec_context.thread_count = 1
                yield container, streams[0]
        except av.FFmpegError as error:
            raise self._damaged(str(error.strerror).lower()) from error

    def _damaged(self, why: str) -> InputError:
        return InputError(f"{self.path} is damaged or is not a video: {why}; download or export it again")


def _stamp(packet: Any, container: Any) -> int | None:
    return packet.dts if packet.pts is None or container.format.name == "avi" else packet.pts


def _frames(container: Any, stream: Any, needed: set[int] | None = None) -> Frames:
    """Frames that are not needed, and that no other frame builds on, are not decoded."""
    counted = container.format.name == "avi"  # It stores no times to show frames at, only their number.
    stamps: deque[int] = deque(maxlen=64)
    for packet in container.demux(stream):
        if (stamp := _stamp(packet, container)) is not None:
            stamps.append(stamp)
        if needed is not None and not counted and stream.codec_context.name == "h264":
            stream.codec_context.skip_frame = "DEFAULT" if stamp in needed else "NONREF"
        for frame in packet.decode():
            yield stamps.popleft() if stamps and (counted or frame.pts is None) else frame.pts, frame


def _pixels(plane: Any) -> np.ndarray:
    return np.frombuffer(plane, np.uint8).reshape(plane.height, plane.line_size)[:, : plane.width]
