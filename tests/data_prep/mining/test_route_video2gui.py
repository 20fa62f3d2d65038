"""The server answers from the recording's log: these test the pipeline, not a model's judgement."""

import io
import json
import shutil

import av
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.mining.estimate import estimate
from data_prep.mining.settings import load_settings
from data_prep.mining.timing import Moment, changed_between, moments, screenshot_time
from data_prep.mining.video2gui.actions import TYPES, Parameters, point_names, to_action
from data_prep.mining.video2gui.extraction import windows
from data_prep.records.geometry import Box, Point
from data_prep.video.clips import Timeline
from data_prep.video.events import Change, Move
from data_prep.video.scan import Scan
from tests.mining import filtered, log_annotator, mine, packs_and_trains, reasons, records
from tests.processes import cli
from tests.recordings import make_recording
from tools.loopback import Answer, Loopback

SPARSE = {"fps": 0.2, "frame_side": 64}


def assert_matches_log(found, made):
    assert [record.task for record in found] == list(made.tasks)
    for record, actions in zip(found, made.tasks.values(), strict=True):
        assert record.source["whole"]
        assert [step.action.type for step in record.steps] == [action.type for action in actions] + ["finish"]
        for step, true in zip(record.steps, actions, strict=False):
            assert step.action.text == true.text
            assert step.action.point == (true.point and pytest.approx(true.point, abs=1e-3))


def screenshot_seconds(image):
    """By the name of the stored frame, which is its time in the video."""
    return int(image.rpartition("/")[2].removesuffix("ms.jpg")) / 1000


def screenshots(found, made):
    steps = [step for record in found for step in record.steps if step.action.type != "finish"]
    return [(screenshot_seconds(step.image), true) for step, true in zip(steps, made.actions, strict=True)]


@pytest.mark.parametrize("backend", ["gemini", "openai"])
def test_tasks_stay_whole_across_windows(short, tmp_path, backend):
    with Loopback(log_annotator(short, window=6)) as server:
        report = mine([short.path], tmp_path, server, backend, window_seconds=6)
    report.check(0)
    assert_matches_log(found := records(tmp_path), short)
    parts = [server.answer(question)["tasks"] for question in server.answered if question.schema == "Extraction"]
    assert sum(map(len, parts)) > len(found), "no task crossed an edge"
    assert found[0].source["models"] == dict.fromkeys(["extract", "ground", "quality"], "loopback")
    assert {"dense_caption", "plan", "website", "os", "licence", "video", "quality"} <= found[0].source.keys()
    assert found[0].source["steps"][0]["core_change"] == "It changes."
    assert (found[0].app, found[0].platform, found[0].steps[0].thought) == ("Demo", "desktop", "I need this next.")
    for record, actions in zip(found, short.tasks.values(), strict=True):
        assert screenshot_seconds(record.steps[-1].image) > actions[-1].time  # The finish shows the outcome.


@pytest.mark.long
@pytest.mark.parametrize("backend", ["gemini", "openai"])
def test_ten_minutes_become_records_that_pack_and_train(tmp_path, model, backend):
    made = make_recording(tmp_path / "ten.mp4", 600, seed=1, size=(480, 270))
    with Loopback(log_annotator(made)) as server:
        mine([made.path], tmp_path / "out", server, backend).check(0)
    assert len(server.answer.windows) > 1
    assert_matches_log(records(tmp_path / "out"), made)
    assert packs_and_trains(tmp_path / "out", model, tmp_path)["loss_traj"]


def test_the_scan_beats_the_papers_method(tmp_path):
    made, late, on_target, sent = make_recording(tmp_path / "a.mp4", 100, seed=5, size=(480, 270)), {}, {}, {}
    for paper in (True, False):
        with Loopback(log_annotator(made, paper=paper)) as server:
            report = mine([made.path], out := tmp_path / str(paper), server, annotator=SPARSE, paper=paper)
        assert_matches_log(records(out), made)
        shots = screenshots(records(out), made)
        late[paper] = sum(shown > true.time for shown, true in shots)
        clicks = [true.box.contains(made.cursor_at(shown)) for shown, true in shots if true.box]
        on_target[paper] = sum(clicks) / len(clicks)
        sent[paper] = report.summary()["stages"]["extract"]["video_seconds"]
    assert late[False] <= late[True] / 2 and late[True] > 2
    assert on_target[False] < 0.1 < on_target[True]
    assert sent[False] < 0.7 * sent[True]


def test_the_papers_times_are_absolute_and_its_frames_go_in_order(short, tmp_path):
    log, asked = log_annotator(short, window=15, paper=True, error=0), []

    def answer(question):
        if question.schema == "Grounding" and "[0.0]" in question.text:
            asked.append(question.images[0])
            if len(asked) == 1:
                return {"feasible": False, "reason": "hidden"}
        return log(question)

    with Loopback(answer) as server:
        mine([short.path], tmp_path, server, annotator=SPARSE, paper=True, window_seconds=15)
    assert any("from 00:15 to 00:30" in question.text and "[00:15]" in question.text for question in server.answered)
    steps = [step for record in records(tmp_path) for step in record.steps if step.action.type != "finish"]
    assert [step.time for step in steps] == [round(action.time) for action in short.actions]
    assert len(asked) == 2
    assert steps[0].time - 0.5 < screenshot_seconds(steps[0].image) <= steps[0].time


def test_an_action_that_cannot_be_grounded_splits_its_task(short, tmp_path):
    log, actions = log_annotator(short), next(iter(short.tasks.values()))
    lost = next(place for place, action in enumerate(actions) if place and action.point)

    def answer(question):
        refuse = question.schema == "Grounding" and f"[0.{lost}]" in question.text
        return {"feasible": False, "reason": "hidden"} if refuse else log(question)

    with Loopback(answer) as server:
        mine([short.path], tmp_path, server, annotator=SPARSE)
    first, second, *_ = records(tmp_path)
    assert (len(first.steps), len(second.steps)) == (lost, len(actions) - lost)
    assert first.task == second.task and not first.source["whole"] and not second.source["whole"]
    assert "feasible in no frame: hidden" in reasons(tmp_path)[0]
    tried = [q.images[0] for q in server.answered if q.schema == "Grounding" and f"[0.{lost}]" in q.text]
    assert len(tried) == len(set(tried)) == 2  # The screen before and the screen after, each once.


def test_a_lost_window_leaves_a_visible_gap(short, tmp_path):
    log = log_annotator(short, window=5)
    with Loopback(lambda q: Answer(ending="blocked") if "part 2 of" in q.text else log(q)) as server:
        mine([short.path], tmp_path, server, annotator=SPARSE, window_seconds=5)
    assert len(reasons(tmp_path)) == 1 and "blocked" in reasons(tmp_path)[0]
    found = records(tmp_path)
    assert sum(len(record.steps) for record in found) < len(short.actions) + len(short.tasks)
    for record in found:
        places = [int(step.description[-2]) for step in record.steps if step.action.type != "finish"]
        assert places == list(range(places[0], places[0] + len(places)))
    assert not found[0].source["whole"]


@pytest.mark.parametrize("mended", [True, False])
def test_a_time_outside_the_window_is_repaired_or_costs_one_action(short, tmp_path, mended):
    log = log_annotator(short)

    def answer(question):
        reply = log(question)
        if question.schema == "Extraction" and not (mended and "its time must lie between" in question.text):
            reply["tasks"][0]["user_actions"][1]["timestamp"] = "07:00"
        return reply

    with Loopback(answer) as server:
        mine([short.path], tmp_path, server, annotator=SPARSE)
    assert sum(question.schema == "Extraction" for question in server.answered) == 2
    assert sum(len(record.steps) for record in records(tmp_path)) == len(short.actions) + len(short.tasks) - (
        not mended
    )
    assert len(reasons(tmp_path)) == (not mended)


def test_a_damaged_video_is_rejected_alone_and_a_rerun_does_nothing(short, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    shutil.copy(short.path, videos / "good.mp4")
    (videos / "bad.mp4").write_bytes(short.path.read_bytes()[:5000])
    with Loopback(log_annotator(short)) as server:
        command = ["mine", videos, "--out", videos / "out", "--server", f"{server.url}/v1", "--model", "m", "--json"]
        first = cli(*command, "--workers", 2)
        written, asked = {p: p.stat().st_mtime_ns for p in videos.glob("out/*.jsonl")}, len(server.answered)
        second = cli(*command, "--max-rejected", 0.5)
    assert (first.returncode, second.returncode) == (2, 0)
    assert "bad.mp4 is damaged" in first.stderr and "1 of 2 sources were rejected" in first.stderr
    assert json.loads(first.stdout) == json.loads(second.stdout)
    assert len(server.answered) == asked and all(path.stat().st_mtime_ns == time for path, time in written.items())
    assert_matches_log(records(videos / "out"), short)


@pytest.mark.parametrize(
    ("scores", "captioned", "kept"),
    [
        ((4, 3, 4), True, True),
        ((3, 5, 5), True, False),
        ((5, 2, 5), True, False),
        ((5, 5, 3), True, False),
        ((4, 1, 4), False, True),
    ],
)
def test_quality_limits(short, tmp_path, scores, captioned, kept):
    video = shutil.copy(short.path, tmp_path / "a.mp4")
    if captioned:
        (tmp_path / "a.en.srt").write_text("1\n00:00:01,000 --> 00:00:03,000\nNow press $save\n")
    log = log_annotator(short)

    def answer(question):
        if question.schema != "QualityReply":
            return {"shots": [], "tasks": []}
        reply = log(question)
        for judgement, score in zip(reply["scores"].values(), scores, strict=True):
            judgement["score"] = score
        return reply

    with Loopback(answer) as server:
        summary = mine([video], tmp_path / "out", server, annotator=SPARSE).summary()
    assert summary["filtered"] == ({} if kept else {"quality": 1})
    assert ("[00:01] Now press $save" in server.answered[0].text) == captioned


def test_the_length_limit_is_checked_before_any_request(short, tmp_path):
    with Loopback(log_annotator(short)) as server:
        report = mine([short.path], tmp_path, server, max_seconds=short.duration - 0.2)
    assert not server.answered and filtered(tmp_path)[0]["stage"] == "length"
    with pytest.raises(InputError, match="no source gave a record"):
        report.check(1)


def test_gemini_gets_only_the_active_stretches(short, tmp_path):
    with Loopback(log := log_annotator(short)) as server:
        mine([short.path], tmp_path, server, "gemini", quality={"enabled": False})
    with av.open(io.BytesIO(server.answered[0].videos[0])) as clip:
        assert clip.duration / 1e6 == pytest.approx(sum(b - a for a, b in log.windows[0]), abs=0.3)
        assert clip.duration / 1e6 < short.duration - 3


def test_the_estimate_needs_no_key_and_writes_nothing(short, tmp_path, monkeypatch):
    monkeypatch.delenv("GEMINI_API_KEY")
    (table := tmp_path / "t.csv").write_text("id,title,duration\naaaaaaaaaaa,A,10:00\nbbbbbbbbbbb,B,12:00\n")
    full, half = (
        estimate(
            [table, short.path], tmp_path / "out", "video2gui", load_settings(None, [f"annotators.default.batch={b}"])
        )
        for b in (False, True)
    )
    assert (full["sources"], full["too_long"]) == (2, 1) and not (tmp_path / "out").exists()
    assert [full["stages"][stage]["requests"] for stage in ("metadata", "quality", "extract")] == [1, 2, 4]
    tokens = [sum(stage[name] for stage in full["stages"].values()) for name in ("input_tokens", "output_tokens")]
    assert full["dollars"] == pytest.approx((2 * tokens[0] + 12 * tokens[1]) / 1e6, 1e-3) == 2 * half["dollars"]
    with pytest.raises(InputError, match="price of another"):
        estimate([table], tmp_path, "video2gui", load_settings(None, ["annotators.default.model=another"]))


@given(st.lists(st.floats(0.5, 500), min_size=2, max_size=12), st.floats(5, 240))
def test_windows_cover_the_spans_in_order(lengths, seconds):
    edges = [sum(lengths[:place]) for place in range(len(lengths) + 1)]
    spans = list(zip(edges[::2], edges[1::2], strict=False))
    packed = windows(spans, seconds)
    assert all(sum(b - a for a, b in window) <= seconds + 1e-6 for window in packed)
    pieces = [piece for window in packed for piece in window]
    assert pieces == sorted(pieces)
    assert sum(b - a for a, b in pieces) >= sum(b - a for a, b in spans) - 0.5 * len(spans) - 1e-6


@pytest.mark.parametrize(
    ("name", "given", "platform", "expected"),
    [
        ("dragTo", {}, "mac", {"type": "drag", "point": (0.1, 0.2), "end": (0.3, 0.4)}),
        ("hotkey", {"keys": "Ctrl++"}, "mac", {"type": "key", "keys": ["ctrl", "+"]}),
        ("press", {"key_name": "Page Down"}, "linux", {"type": "key", "keys": ["pagedown"]}),
        (
            "hscroll",
            {"direction": "left", "magnitude_pixels": -90},
            "mac",
            {"type": "scroll", "point": (0.1, 0.2), "direction": "left", "amount": 90},
        ),
        ("scroll", {"direction": "down"}, "ios", {"type": "scroll", "direction": "down"}),
        ("long_press", {"duration_ms": 800}, "ios", {"type": "long_press", "point": (0.1, 0.2), "seconds": 0.8}),
        ("pinch", {"direction": "out"}, "ios", {"type": "pinch", "point": (0.1, 0.2), "direction": "out"}),
        ("multi_touch_gesture", {"fingers": 1}, "ios", {"type": "multi_touch", "paths": [[(0.1, 0.2), (0.3, 0.4)]]}),
        ("open", {"app": "Maps"}, "android", {"type": "open_app", "text": "Maps"}),
    ],
)
def test_action_spaces(name, given, platform, expected):
    points = dict(
        zip(point_names(name, Parameters(**given), platform), [Point(0.1, 0.2), Point(0.3, 0.4)], strict=False)
    )
    assert name in TYPES and to_action(name, Parameters(**given), points).model_dump(exclude_none=True) == expected


def test_a_known_point_claims_the_change_under_the_resting_cursor():
    """The page goes on loading after the first click, just when the second is said to happen."""
    here, there, everything = Point(0.2, 0.2), Point(0.8, 0.8), Box(0, 0, 1, 1)
    changes = [Change(time, time, everything, 1, True, False) for time in (2.0, 3.0, 4.5)]
    moves = [Move(1.0, 1.6, there, here), Move(2.7, 4.0, here, there)]
    scan = Scan(duration=9, size=(100, 100), times=[n / 10 for n in range(90)], changes=changes, moves=moves)
    assert [moment.time for moment in moments(scan, ["click"] * 2, [2, 3], [here, there])] == [2.0, 4.5]


def test_an_error_across_a_cut_does_not_move_an_action_before_the_pause():
    scan = Scan(
        duration=99, size=(100, 100), times=[], changes=[Change(51, 52, Box(0, 0, 1, 1), 1, False, False)], moves=[]
    )
    shown = Timeline(((0, 5), (50, 55)))
    assert moments(scan, ["type"], [shown.to_source(4.6)], shown=shown)[0].time == 51


@pytest.mark.parametrize(("major", "expected"), [(False, 3.9), (True, 4.6)])
def test_a_small_change_at_the_target_is_taken_for_the_cursors_arrival(major, expected):
    point = Point(0.5, 0.5)
    changes = [
        Change(4.4, 4.6, Box(0.4, 0.4, 0.6, 0.6), 0.01, major, False),
        Change(5, 5, Box(0, 0, 1, 1), 1, True, False),
    ]
    moves = [Move(4.0, 4.2, Point(0, 0), Point(0.3, 0.3))]
    scan = Scan(duration=9, size=(100, 100), times=[n / 10 for n in range(90)], changes=changes, moves=moves)
    assert screenshot_time(scan, Moment(5.000001), point) == expected
    assert changed_between(scan, expected, 4.9, point) != major  # So the earlier frame is grounded before it is used.
