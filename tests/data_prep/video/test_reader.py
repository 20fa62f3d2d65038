"""Every frame of these videos shows its own number, so the right frame for a time is known."""

import pickle
import random
import struct
from bisect import bisect_right
from fractions import Fraction

import av
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.video.clips import Timeline, write_clip
from data_prep.video.reader import Video
from data_prep.video.scan import scan

STEADY = [n / 10 for n in range(40)]
UNEVEN = [0, 0.02, 0.04, 0.5, 0.52, 2.0, 2.1, 2.12, 2.14, 2.16, 3.9, 4.0, 7.5, 7.52, 7.54, 8.0]
OPTIONS = {
    "libx264": {"preset": "veryfast", "g": "6"},
    "libx265": {"preset": "ultrafast", "x265-params": "keyint=8:min-keyint=8:log-level=none:pools=1"},
    "libvpx-vp9": {"deadline": "realtime", "g": "6"},
    "libsvtav1": {"preset": "12", "g": "8", "svtav1-params": "lp=1"},
}


def numbered(number, size):
    """Six bars spell the number; a red corner tells which way is up."""
    width, height = size
    bits = np.array([number >> bit & 1 for bit in range(6)], np.uint8) * 255
    pixels = np.empty((height, width, 3), np.uint8)
    pixels[:] = bits[np.arange(width) * 6 // width, None]
    pixels[: height // 4, : width // 4] = (255, 0, 0)
    return pixels


def number_of(image):
    red, green, _ = image.getpixel((image.width // 8, image.height // 8))
    assert red > 200 and green < 60, "the frame is not upright"
    bars = (image.getpixel((image.width * (2 * bit + 1) // 12, image.height * 3 // 4)) for bit in range(6))
    return sum(1 << bit for bit, bar in enumerate(bars) if bar[1] > 128)


def write(path, times=STEADY, codec="libx264", size=(192, 108), start=0.0, turns=0, sound=0, depth=8, squeeze=1):
    muxer = {"movflags": "faststart"} if path.suffix == ".mp4" else {}
    with av.open(str(path), "w", options=muxer) as container:
        stream = container.add_stream(codec, 10, OPTIONS.get(codec, {}))
        stream.codec_context.width, stream.codec_context.height = (
            size[::-1] if turns % 2 else (size[0] // squeeze, size[1])
        )
        stream.codec_context.pix_fmt = "yuv420p" if depth == 8 else "yuv444p10le"
        stream.codec_context.time_base = Fraction(1, 10 if path.suffix == ".avi" else 1000)
        stream.codec_context.sample_aspect_ratio = Fraction(squeeze)
        if sound:
            audio = container.add_stream("aac", 8000, layout="mono")
            silence = av.AudioFrame.from_ndarray(np.zeros((1, 8000 * sound), np.float32), "fltp", "mono")
            silence.sample_rate, silence.pts = 8000, 0
            container.mux([*audio.encode(silence), *audio.encode()])
        for number, time in enumerate(times):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(np.rot90(numbered(number, size), turns)))
            frame.time_base = stream.codec_context.time_base
            frame.pts = round((start + time) / frame.time_base)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    if turns:  # As a phone does: the track's matrix tells the player to turn the picture clockwise.
        content = bytearray(path.read_bytes())
        cos, sin = [(1, 0), (0, 1), (-1, 0), (0, -1)][turns]
        struct.pack_into(">5i", content, content.index(b"tkhd") + 44, cos << 16, sin << 16, 0, -sin << 16, cos << 16)
        path.write_bytes(content)
    return path


CASES = {
    "plain.mp4": {},
    "variable.mp4": {"times": UNEVEN},
    "variable.mkv": {"times": UNEVEN},
    "turned1.mp4": {"turns": 1},
    "turned2.mp4": {"turns": 2},
    "turned3.mov": {"turns": 3},
    "late.mp4": {"start": 12.3},
    "late.mkv": {"start": 12.3, "times": UNEVEN},
    "late.ts": {"start": 500.0},
    "after_the_sound.mp4": {"start": 1.5, "sound": 9},
    "vp9.webm": {"codec": "libvpx-vp9", "times": UNEVEN},
    "av1.mp4": {"codec": "libsvtav1"},
    "av1.webm": {"codec": "libsvtav1", "times": UNEVEN},
    "hevc.mp4": {"codec": "libx265"},
    "old.avi": {"codec": "mpeg4"},
    "reordered.avi": {},
    "stream.flv": {},
    "ten_bits.mkv": {"depth": 10},
    "wide_pixels.mp4": {"squeeze": 2},
    "odd.webm": {"codec": "libvpx-vp9", "size": (191, 107)},
    "4k.mp4": {"size": (3840, 2160), "times": [0, 0.3, 1]},
}


@pytest.mark.parametrize("name", CASES)
def test_a_time_gives_the_frame_shown_then(tmp_path, name):
    times, size = CASES[name].get("times", STEADY), CASES[name].get("size", (192, 108))
    video = pickle.loads(pickle.dumps(Video(write(tmp_path / name, **CASES[name]))))
    asked = [*times, *(time - 0.005 for time in times), -1, 99]
    random.Random(0).shuffle(asked)
    expected = [max(bisect_right(times, time) - 1, 0) for time in asked]
    frames = video.frames_at(asked)
    assert [number_of(frame) for frame in frames] == expected
    assert {frame.size for frame in frames} == {size} == {video.size}
    assert [number_of(video.frames_at([time])[0]) for time in asked[:8]] == expected[:8]  # Each after a seek.
    assert times[-1] < video.duration < times[-1] + 0.6
    assert scan(video).changes[0].start <= times[2] + 1e-3


def test_frames_that_an_edit_list_hides_do_not_count(tmp_path):
    video = Video(write(tmp_path / "trimmed.mp4", start=-0.3))
    assert [number_of(frame) for frame in video.frames_at([0, 1])] == [3, 13]


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
@pytest.mark.parametrize("damage", ["empty", "text", "cut", "scrambled"])
def test_a_damaged_video_is_refused_by_name(tmp_path, suffix, damage):
    path = write(tmp_path / f"broken{suffix}", times=[n / 2 for n in range(60)])
    content = path.read_bytes()
    most = len(content) * 2 // 3
    noise = random.Random(0).randbytes(600)
    spoiled = {"empty": b"", "text": b"<html>", "cut": content[:most]}
    path.write_bytes(spoiled.get(damage, content[:most] + noise + content[most + len(noise) :]))
    with pytest.raises(InputError, match=f"broken{suffix} is damaged"):
        scan(Video(path))


def test_sound_alone_a_playlist_and_a_missing_file_are_refused(tmp_path):
    with pytest.raises(InputError, match="holds no"):
        Video(write(tmp_path / "sound.mp4", times=[], sound=1))
    write(tmp_path / "other.mp4")
    (tmp_path / "list.mp4").write_text("ffconcat version 1.0\nfile other.mp4\n")
    with pytest.raises(InputError, match="is not a video"):
        Video(tmp_path / "list.mp4")
    with pytest.raises(InputError, match="does not exist"):
        Video(tmp_path / "missing.mp4")


def test_a_clip_shows_what_its_timeline_says_and_repeats_exactly(tmp_path):
    video = Video(write(tmp_path / "a.mp4", turns=1))
    timeline = write_clip(video, [(0.5, 1.5), (3.0, 9.0)], tmp_path / "clip.mp4", fps=2, longest_side=96)
    clip = Video(tmp_path / "clip.mp4")
    assert (clip.size, clip.duration, timeline.duration) == ((96, 54), pytest.approx(2), pytest.approx(2))
    assert [number_of(frame) for frame in clip.frames_at([0, 0.5, 1, 1.5])] == [5, 10, 30, 35]
    write_clip(video, [(0.5, 1.5), (3.0, 9.0)], tmp_path / "again.mp4", fps=2, longest_side=96)
    assert (tmp_path / "again.mp4").read_bytes() == (tmp_path / "clip.mp4").read_bytes()


@given(st.lists(st.integers(0, 1000), min_size=2, max_size=12, unique=True), st.floats(0, 1))
def test_clip_times_map_to_the_source_and_back(edges, share):
    edges = sorted(edges)
    timeline = Timeline(tuple(zip(edges[::2], edges[1::2], strict=False)))
    source = timeline.to_source(share * timeline.duration)
    assert any(start <= source <= stop for start, stop in timeline.spans)
    assert timeline.to_clip(source) == pytest.approx(share * timeline.duration, abs=1e-6)
