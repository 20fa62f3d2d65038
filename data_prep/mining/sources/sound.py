"""A video's sound, on the clock of its frames."""

from collections.abc import Sequence
from pathlib import Path

import av
import numpy as np

from data_prep.errors import InputError
from data_prep.video.clips import Span
from data_prep.video.reader import CONTAINERS

RATE = 16_000
SILENCE = 1e-3  # Of full scale. Screen recorders write a track even with no microphone.


def read_sound(path: Path, spans: Sequence[Span]) -> np.ndarray | None:
    """Those stretches joined, as mono samples at RATE, or None if they are silent."""
    begin, end = spans[0][0], spans[-1][1]
    samples = np.zeros(round((end - begin) * RATE), np.float32)
    try:
        options = {"format_whitelist": CONTAINERS}
        with av.open(str(path.resolve()), container_options=options) as container:
            if not container.streams.audio:
                return None
            picture = container.streams.video[0]
            origin = begin + float((picture.start_time or 0) * (picture.time_base or 0))
            if begin > 1:
                container.seek(int((origin - 1) * av.time_base))
            resampler, place = av.AudioResampler("flt", "mono", RATE), None
            for frame in (mono for raw in container.decode(audio=0) for mono in resampler.resample(raw)):
                stamped = round(((frame.time or 0) - origin) * RATE)
                if place is None or abs(stamped - place) > RATE // 20:  # A real gap, not a rounded time.
                    place = stamped
                if place >= len(samples):
                    break
                piece = frame.to_ndarray()[0][max(-place, 0) : len(samples) - place]
                samples[max(place, 0) : max(place, 0) + len(piece)] = piece
                place += frame.samples
    except av.FFmpegError as error:
        raise InputError(f"the sound of {path} is damaged: {error.strerror}") from error
    joined = np.concatenate([samples[round((a - begin) * RATE) : round((b - begin) * RATE)] for a, b in spans])
    return joined if np.abs(joined).max(initial=0) > SILENCE else None


def add_sound(silent: Path, samples: np.ndarray, path: Path) -> None:
    with av.open(str(silent)) as source, av.open(str(path), "w", "mp4") as container:
        picture = container.add_stream_from_template(source.streams.video[0])
        sound = container.add_stream("aac", RATE, layout="mono")
        sound.codec_context.bit_rate = 32_000
        for packet in source.demux(video=0):
            if packet.dts is not None:
                packet.stream = picture
                container.mux(packet)
        frame = av.AudioFrame.from_ndarray(samples[None], "fltp", "mono")
        frame.sample_rate, frame.pts = RATE, 0
        container.mux([*sound.encode(frame), *sound.encode()])
