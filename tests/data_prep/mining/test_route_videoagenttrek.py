"""The server replays the Video2Action samples of the same recording, as a perfectly trained model would."""

import json
import shutil
from datetime import date

import pytest

from data_prep.mining.annotators.base import digest
from data_prep.mining.video2gui.actions import TYPES
from data_prep.mining.videoagenttrek import video2action
from data_prep.mining.videoagenttrek.channels import channels, is_recent, is_taken
from data_prep.mining.videoagenttrek.replies import Event
from data_prep.mining.videoagenttrek.route import _join
from data_prep.mining.videoagenttrek.samples import build_samples, events_in
from data_prep.mining.videoagenttrek.screen_filter import cursor_spans
from data_prep.records.schema import TextPart
from tests.mining import feed, filtered, mine, packs_and_trains, reasons, records, settings_for, website
from tests.recordings import make_recording
from tools.loopback import Loopback

pytest.importorskip("onnxruntime")


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    made = make_recording(tmp_path_factory.mktemp("logged") / "a.mp4", 19, seed=7, size=(480, 270), pauses=False)
    made.write_log()
    assert {action.type for action in made.actions} == {"click", "type", "scroll"}
    cues = {"00:00.0": "Welcome", "01:15.0": "Soon", "02:00.0": "Goodbye"}
    made.path.with_suffix(".vtt").write_text("WEBVTT\n\n" + "".join(f"{t} --> {t}5\n{w}\n\n" for t, w in cues.items()))
    return made


@pytest.fixture(scope="module")
def lessons(made, tmp_path_factory):
    summary = build_samples([made.path.parent], out := tmp_path_factory.mktemp("lessons"))
    assert summary == {"recordings": 1, "detect": 2, "parameters": len(made.actions), "rejected": 0}
    return out


class Models:
    """Detection must ask exactly what training showed. Parameters are asked at rounded times, so they go by order."""

    def __init__(self, lessons):
        self.detections, self.parameters, self.checks = {}, [], {}
        for chat in records(lessons):
            text = "\n".join(part.text for part in chat.messages[0].content if isinstance(part, TextPart))
            key = digest([text, [(lessons / image).read_bytes() for image in chat.images]])
            if chat.source["stage"] == "detect":
                self.detections[key] = chat.messages[1].content[0].text
            else:
                self.parameters.append(chat.messages[1].content[0].text)

    def __call__(self, question):
        if question.schema == "Events":
            return self.detections[digest([question.text, question.images])]
        if question.schema == "Operation":
            return self.parameters.pop(0)
        if question.schema == "Validation":
            verdict = {
                "reason": "So.",
                "valid": True,
                "detected_action": "",
                "content_valid": True,
                "content_details": "",
            }
            return verdict | next((v for kind, v in self.checks.items() if f'"type":"{kind}"' in question.text), {})
        if question.schema == "Correction":
            return {"text": "mended"}
        return {"action_description": "Do this", "thought": "I should.", "task": "Tidy up"}


def run(made, out, models, **more):
    with Loopback(models) as server:
        mine([made.path], out, server, route="videoagenttrek", annotator={"concurrency": 1}, **more).check(0)
    return server


@pytest.mark.parametrize("paper", [False, True])
def test_a_recording_becomes_records_that_pack_and_train(made, lessons, tmp_path, model, paper):
    server = run(made, tmp_path / "out", Models(lessons), paper=paper)
    (record,) = records(tmp_path / "out")
    assert (record.task, record.steps[0].description, record.steps[0].thought) == ("Tidy up", "Do this", "I should.")
    on_target = []
    for step, notes, true in zip(record.steps, record.source["steps"], made.actions, strict=True):
        assert (step.action.type, step.action.text, step.action.direction) == (true.type, true.text, true.direction)
        assert step.action.point == (true.point and pytest.approx(true.point, abs=3e-3))
        assert step.time == pytest.approx(true.time, abs=0.2)
        if true.box:
            on_target.append(true.box.contains(made.cursor_at(notes["screenshot_time"])))
    assert all(on_target) if paper else sum(on_target) <= 1 < len(on_target)
    told = [question.text for question in server.answered if question.schema == "Monologue"]
    assert all("<before>Welcome" in text and "Goodbye" not in text for text in told)
    assert "Soon" not in told[0] and "<after>Soon" in told[-1]  # Sixty seconds ahead, and no further.
    if not paper:
        packs_and_trains(tmp_path / "out", model, tmp_path)


def test_the_samples_pack_and_train(made, lessons, tmp_path, model):
    first, *_ = records(lessons)
    assert len(first.images) == 40
    events = json.loads(first.messages[1].content[0].text)["events"]
    expected = [(action.type, pytest.approx(action.time, abs=0.01)) for action in made.actions if action.time < 10]
    assert [(TYPES[event["action_type"]], event["start_time"]) for event in events] == expected
    assert packs_and_trains(lessons, model, tmp_path)["loss_chat"]


def test_a_broken_recording_is_rejected_alone_and_a_rerun_keeps_the_rest(made, lessons, tmp_path):
    shutil.copytree(made.path.parent, tmp_path / "broken", ignore=shutil.ignore_patterns("*.mp4"))
    written = next(lessons.glob("*.jsonl")).stat().st_mtime_ns
    assert build_samples([made.path.parent, tmp_path], lessons)["rejected"] == 1
    assert next(lessons.glob("*.jsonl")).stat().st_mtime_ns == written and "one video" in reasons(lessons)[0]


def test_validation_drops_a_wrong_point_and_mends_wrong_text(made, lessons, tmp_path):
    (models := Models(lessons)).checks = {"scroll": {"content_valid": False}, "type": {"content_valid": False}}
    run(made, tmp_path, models)
    steps = [step for record in records(tmp_path) for step in record.steps]
    assert [step.action.type for step in steps] == [action.type for action in made.actions if action.type != "scroll"]
    assert {step.action.text for step in steps} == {None, "mended"}
    assert {row["stage"] for row in filtered(tmp_path)} == {"validate"}
    scrolls = [action.time for action in made.actions if action.type == "scroll"]
    assert not any(r.steps[0].time < time < r.steps[-1].time for r in records(tmp_path) for time in scrolls)


@pytest.mark.parametrize(
    ("frames", "spans"),
    [
        ("x" * 12, [(0, 6)]),
        ("x" * 11, []),
        ("x" * 8 + "...." + "x" * 8, [(0, 10)]),  # A gap of 2 s, and 80% exactly.
        ("x" * 8 + "...." + "x" * 7, []),
        ("x" * 12 + "....." + "x" * 20, [(0, 6), (8.5, 18.5)]),
    ],
)
def test_screen_filter_thresholds(frames, spans):
    assert cursor_spans([frame == "x" for frame in frames]) == spans


def test_clips_and_frame_rates():
    assert video2action.clips(3, 23.4) == [(3, 13), (13, 23)] and video2action.clips(0, 10.5)[-1] == (10, 10.5)
    assert [video2action.parameter_fps(seconds) for seconds in (0.5, 0.68, 1, 4, 4.1, 10)] == [30, 29, 20, 5, 4, 4]


@pytest.mark.parametrize("kind", ["write", "click", "scroll"])
def test_an_event_across_a_clips_edge_comes_back_as_one(kind):
    event, clips = Event(action_type=kind, start_time=9.9, end_time=10.3), [(0, 10), (10, 20)]
    halves = [
        [
            Event(action_type=kind, start_time=e.start_time + a, end_time=e.end_time + a)
            for e in events_in([event], a, b).events
        ]
        for a, b in clips
    ]
    assert len(_join(halves, clips)) == 1


@pytest.mark.parametrize(("start", "count"), [(10.5, 1), (10.6, 2)])
def test_typing_after_a_pause_is_another_event(start, count):
    halves = [[Event(action_type="write", start_time=a, end_time=b)] for a, b in ((8, 10), (start, 12))]
    assert len(_join(halves, [(0, 10), (10, 20)])) == count


def test_channel_thresholds():
    assert [is_taken(*counts) for counts in ((8, 10), (79, 100), (0, 0))] == [True, False, False]
    assert [is_recent(day, date(2027, 3, 1)) for day in ("20220301", "2022-02-28", None)] == [True, False, True]


def test_a_channel_is_taken_whole_or_left(made, tmp_path):
    page = '<title>T</title><video src="/a.mp4"><track src="/a.vtt" srclang="en" kind="subtitles"></video>'
    files = {"/a.mp4": made.path.read_bytes(), "/a.vtt": made.path.with_suffix(".vtt").read_bytes()}
    files |= {f"/{number}.html": page for number in range(3)} | {"/mute.html": '<video src="/a.mp4"></video>'}
    review = {"reasoning": "", "screen_capture": True, "small_overlays": True, "little_zooming": True, "english": True}
    with website(files) as site, Loopback(lambda question: review) as server:
        files["/good"] = feed(*(f"{site.url}/{number}.html" for number in range(3)))
        files["/poor"] = feed(f"{site.url}/0.html", f"{site.url}/mute.html")
        (tmp_path / "t.csv").write_text(
            f"url,channel_url\n{site.url}/0.html,{site.url}/good\n{site.url}/1,{site.url}/poor"
        )
        found = channels([tmp_path / "t.csv"], tmp_path / "out", settings_for(server), sample=2)
    assert list(found["channels"].values()) == ["taken, 2 of 2 pass", "left, 1 of 2 pass (no captions)"]
    assert found["videos"] == 3
