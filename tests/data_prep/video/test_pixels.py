import json
import math

import av
import cv2
import numpy as np
import pytest
from PIL import Image, ImageDraw

from data_prep.importers.run import import_dataset
from data_prep.jobs.runner import Runner
from data_prep.mining.audit import audit
from data_prep.mining.pixels.actions import find_actions, why_not_a_screen
from data_prep.mining.pixels.watching import watch
from data_prep.mining.run import mine
from data_prep.mining.settings import load_settings
from data_prep.records.jsonl import read_lines, record_files
from data_prep.video.reader import Video
from tests.recordings import ARROW, make_recording

SIZE = 960, 540


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    made = make_recording(tmp_path_factory.mktemp("pixels") / "Tidy_up.mp4", 60, seed=3, size=SIZE, pauses=False)
    made.write_log()
    (made.path.parent / "README.md").write_text("Tidy up")
    return made


def watched(path, frames):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 15, {"crf": "24", "preset": "ultrafast", "threads": "1"})
        stream.codec_context.width, stream.codec_context.height = SIZE
        for frame in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(np.asarray(frame))))
        container.mux(stream.encode())
    return watch(Video(path))


def mined(path, out):
    pytest.importorskip("rapidocr")
    report = mine([path], out, "pixels", load_settings(), Runner(1))
    files = record_files([out]) if report.tally.counts["records"] else []
    return report, [line.record() for file in files for line in read_lines(file)]


def test_the_cursor_is_followed(made):
    track = watch(Video(made.path))
    cursors = [(track.cursor_at(tenth / 10), point) for tenth, point in enumerate(made.cursor)]
    assert sum(bool(found) and math.dist(found.point, true) < 0.01 for found, true in cursors) > 0.95 * len(cursors)


def test_the_route_recovers_the_logged_actions_with_their_words(made, tmp_path):
    _, records = mined(made.path, tmp_path / "mined")
    report = audit(tmp_path / "mined", import_dataset("recording", made.path.parent, tmp_path / "truth").path)
    assert set(report["types"]) == {"click", "scroll", "type"}
    assert report["all"]["precision"] == 1 and report["all"]["recall"] > 0.85
    assert report["shares"]["text_similarity"] > 0.9
    assert report["shares"]["too_late"] == 0 and report["shares"]["cursor_on_target"] < 0.1
    assert {record.task for record in records} == {"Tidy up"}
    named = [step for record in records for step in record.steps if step.description]
    true = [min(made.actions, key=lambda action: abs(action.time - step.time)) for step in named]
    right = sum(
        step.description.replace('"', "") == action.description for step, action in zip(named, true, strict=True)
    )
    assert right > max(0.9 * len(named), 8)


def test_without_a_title_the_task_is_what_is_said(tmp_path):
    make_recording(tmp_path / "a.mp4", 8, size=SIZE, pauses=False)
    (tmp_path / "a.srt").write_text("1\n00:00:00,000 --> 00:00:03,000\nLet us save the report\n")
    assert mined(tmp_path / "a.mp4", tmp_path / "said")[1][0].task == "Let us save the report"
    (tmp_path / "a.info.json").write_text(json.dumps({"title": "Saving reports"}))
    assert mined(tmp_path / "a.mp4", tmp_path / "titled")[1][0].task == "Saving reports"


def scene(change, start=(100, 400), end=(420, 215), frames=60):
    """The cursor sets out at frame 8 and is at rest on a button from frame 18. `change` draws the answer."""
    for number in range(frames):
        image = Image.new("RGB", SIZE, "white")
        draw = ImageDraw.Draw(image)
        share = min(max((number - 8) / 10, 0), 1)
        x, y = (round(a + (b - a) * (3 * share**2 - 2 * share**3)) for a, b in zip(start, end, strict=True))
        draw.rectangle((360, 200, 480, 232), "#ccd" if 360 < x < 480 and 200 < y < 232 else "#eef", "grey")
        draw.text((372, 208), "Apply", "black", font_size=14)
        change(draw, number, x)
        draw.polygon([(x + a, y + b) for a, b in ARROW], "white", "black")
        yield image


def panel(box, since, colour="#345"):
    return lambda draw, number, x: number >= since and draw.rectangle(box, colour)


def slider(draw, number, x):
    draw.rectangle((100, 397, 420, 403), "#ccc")
    draw.rectangle((100, 397, x, 403), "blue")
    draw.circle((x, 400), 8, "blue")


ANSWERS = {
    "a hover effect": (scene(lambda *_: None), []),
    "a tooltip": (scene(panel((428, 238, 540, 256), 28)), []),
    "a caret": (scene(lambda draw, n, x: n // 8 % 2 and draw.line((600, 208, 600, 224), "black")), []),
    "a clock": (scene(panel((900, 10, 912, 22), 26)), []),
    "a cut long after": (scene(panel((0, 0, 960, 150), 80), frames=90), []),
    "a dialog": (scene(panel((500, 60, 900, 400), 24)), ["click"]),
    "a context menu": (scene(panel((422, 217, 560, 340), 24)), ["right_click"]),
    "a slider": (scene(slider, (110, 400), (330, 401)), ["drag"]),
}


@pytest.mark.parametrize("name", ANSWERS)
def test_what_counts_as_an_action(tmp_path, name):
    frames, expected = ANSWERS[name]
    guesses = find_actions(watched(tmp_path / "a.mp4", frames))
    assert [guess.action.type for guess in guesses if guess.action and guess.confidence >= 0.5] == expected


def test_slides_are_not_a_demonstration(tmp_path):
    def slides():
        for number in range(60):
            image = Image.new("RGB", SIZE, "white")
            for row in range(number // 5 % 4 + 1):
                ImageDraw.Draw(image).text((90, 80 + 90 * row), f"> Point {number // 20}.{row}", "navy", font_size=44)
            yield image

    assert why_not_a_screen(watched(tmp_path / "a.mp4", slides())) == "no cursor moves in it"


def test_a_screen_filmed_by_hand_is_not_a_recording(made, tmp_path):
    shake = np.random.default_rng(0).normal(0, 2, (40, 2)).cumsum(0)
    frames = Video(made.path).frames_at([number / 15 for number in range(40)])
    filmed = (
        cv2.warpAffine(np.asarray(frame), np.array([[0.9, 0.02, 40 + x], [-0.02, 0.9, 30 + y]]), SIZE)
        for frame, (x, y) in zip(frames, shake, strict=True)
    )
    assert "camera footage" in why_not_a_screen(watched(tmp_path / "a.mp4", filmed))


@pytest.mark.long
def test_a_mosaic_of_screens_yields_nothing(samples, tmp_path):
    report, records = mined(samples / "videos" / "miniwob.mp4", tmp_path)
    assert (records, report.tally.filtered) == ([], {"screen": 1})


@pytest.mark.long
def test_a_real_macos_recording(samples, tmp_path):
    _, records = mined(samples / "videos" / "setup_avd.mp4", tmp_path)
    steps = [step for record in records for step in record.steps]
    clicks = [step.time for step in steps if step.action.type == "click"]
    assert clicks == pytest.approx([3.9, 5.0, 7.1, 8.5, 10.1, 11.5, 21.1], abs=0.3)
    assert [step.description for step in steps[2:4]] == ['Click "Pixel 6"', 'Click "Next"']
    assert steps[6].action.text == "AndroidWorld"
