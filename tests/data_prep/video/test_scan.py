import math
import random

import av
import numpy as np
import pytest

from data_prep.video.reader import Video
from data_prep.video.scan import Scan, scan
from tests.recordings import make_recording


def film(path, frames, crf=23):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 10, {"crf": str(crf), "preset": "veryfast", "g": "20", "threads": "1"})
        for number, pixels in enumerate(frames):
            if not number:
                stream.codec_context.height, stream.codec_context.width = pixels.shape[:2]
            container.mux(stream.encode(av.VideoFrame.from_ndarray(pixels)))
        container.mux(stream.encode())
    return scan(Video(path))


@pytest.fixture
def page(recording):
    return np.array(Video(recording.path).frames_at([0])[0])


def test_rough_times_snap_to_the_screens_answer(recording, scanned):
    chance = random.Random(0)
    rough = sorted(round(action.time) + chance.randint(-1, 1) for action in recording.actions)
    errors = [time - action.time for time, action in zip(scanned.snap_all(rough), recording.actions, strict=True)]
    assert sum(0 < error < 0.15 for error in errors) >= 0.9 * len(errors)
    assert scanned.snap_all([recording.actions[0].time - 0.9]) == pytest.approx([recording.actions[0].time + 0.1])


@pytest.mark.parametrize("knows_previous", [False, True])
def test_a_screenshot_shows_the_previous_result_but_not_the_cursor_on_the_target(recording, scanned, knows_previous):
    for before, action in zip(recording.actions, recording.actions[1:], strict=False):
        shown = scanned.screenshot_time(action.time + 0.1, action.point, before.time if knows_previous else None)
        assert before.stop - 1e-6 <= shown <= action.time + 1e-6
        if action.point and math.dist(recording.cursor_at(before.stop), action.point) > 0.1:
            assert math.dist(recording.cursor_at(shown), action.point) > 0.08


def test_pauses_are_cut_and_no_action_with_them(recording, scanned):
    spans = scanned.active_spans()
    assert sum(stop - start for start, stop in spans) < 0.7 * recording.duration
    assert all(any(start < a.time - 0.5 and a.stop + 0.5 < stop for start, stop in spans) for a in recording.actions)


def test_the_cursor_alone_does_not_make_another_screen(recording, scanned):
    for action in recording.actions:
        if action.type == "click":
            assert scanned.same_screen(action.departure, action.time)
            assert not scanned.same_screen(action.stop, action.time)


def test_a_scan_is_stored_whole(scanned, tmp_path):
    scanned.save(tmp_path / "scan.json")
    assert Scan.load(tmp_path / "scan.json") == scanned


def test_thresholds_follow_the_resolution(tmp_path):
    small, large = (make_recording(tmp_path / f"{s[0]}.mp4", 9, 1, s, pauses=False) for s in [(854, 480), (2560, 1440)])
    for made in (small, large):
        starts = [change.start for change in scan(Video(made.path)).changes if not change.hover]
        assert starts == pytest.approx([action.time + 0.15 for action in made.actions], abs=0.06)


def test_a_caret_and_a_codecs_flicker_are_not_activity(tmp_path, page):
    with_caret = page.copy()
    with_caret[14:30, 240] = 0
    assert (
        film(tmp_path / "a.mp4", [with_caret if n // 5 % 2 else page for n in range(70)], crf=33).active_spans() == []
    )


def test_a_change_of_colour_alone_is_seen(tmp_path, page):
    red, green = page.copy(), page.copy()
    red[300:330, 20:200], green[300:330, 20:200] = (200, 90, 90), (70, 156, 90)  # Equally bright.
    assert [change.start for change in film(tmp_path / "a.mp4", [red] * 5 + [green] * 5).changes] == [0.5]


def test_a_presenters_camera_does_not_hide_the_pauses(tmp_path, page):
    def frames():
        noise = np.random.default_rng(0)
        for number in range(140):
            frame = page.copy() if number < 70 else 255 - page
            frame[270:350, 520:630] = noise.integers(0, 256, (8, 11, 3)).repeat(10, 0).repeat(10, 1)
            yield frame

    assert film(tmp_path / "a.mp4", frames()).active_spans() == [pytest.approx((6, 8), abs=0.3)]
