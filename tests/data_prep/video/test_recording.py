"""The `recording` importer, and `audit` against what it makes."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.importers.run import import_dataset
from data_prep.jobs.runner import Runner
from data_prep.mining.audit import audit
from data_prep.records.jsonl import read_lines
from data_prep.video.reader import Video
from megatron_gui.cli.audit import audit as audit_command
from tests.recordings import make_recording


@pytest.fixture(scope="module")
def truth(recording, tmp_path_factory):
    return import_dataset("recording", recording.path.parent, tmp_path_factory.mktemp("truth")).path


def test_steps_are_the_logged_actions_on_the_screen_before_the_cursor_set_out(recording, truth):
    [record] = (line.record() for line in read_lines(truth))
    assert record.task == "Tidy up"
    assert [(s.action.type, s.action.text, s.action.direction) for s in record.steps] == [
        (action.type, action.text, action.direction) for action in recording.actions
    ]
    assert [step.time for step in record.steps] == pytest.approx([action.time for action in recording.actions])
    pointed = [(step, action) for step, action in zip(record.steps, recording.actions, strict=True) if action.point]
    frames = Video(recording.path).frames_at([action.departure for _, action in pointed])
    for (step, action), frame in zip(pointed, frames, strict=True):
        assert step.action.point == pytest.approx(action.point, abs=0.002)
        assert np.abs(np.array(Image.open(truth.parent / step.image), int) - frame).mean() < 1.5


@pytest.mark.parametrize(
    ("echoes", "withheld"), [(["*", "·"], [True, True]), ([None, ""], [False, True]), ([""], [False, False])]
)
def test_typing_that_the_screen_hid_is_withheld(tmp_path, echoes, withheld):
    made = make_recording(tmp_path / "in" / "video.mp4", 30, seed=3, size=(1280, 720), pauses=False, echoes=echoes)
    made.write_log()
    (made.path.parent / "README.md").write_text("Sign in")
    [line] = read_lines(import_dataset("recording", made.path.parent, tmp_path / "out").path)
    texts = [action.text for action in made.actions if action.text][:2]
    typed = [(step.action.text, step.context_only) for step in line.record().steps if step.action.type == "type"]
    assert typed[:2] == [("********", True) if hid else (text, None) for text, hid in zip(texts, withheld, strict=True)]
    assert [text.encode() not in line.content for text in texts] == withheld


def change(path, **fields):
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))


FAULTS = {
    "is damaged": lambda folder: (folder / "video.mp4").write_bytes(b"x"),
    "must hold one video": lambda folder: (folder / "video.mp4").unlink(),
    "nothing says what the task was": lambda folder: (folder / "task_name.json").unlink(),
    "fall outside": lambda folder: change(folder / "metadata.json", video_start_timestamp=0),
    "cannot be placed": lambda folder: change(folder / "metadata.json", screen_height=480),
    "outside the recorded screen": lambda folder: change(folder / "metadata.json", screen_width=32, screen_height=18),
}


def test_a_bad_recording_is_rejected_alone_and_taken_once_mended(tmp_path):
    good = tmp_path / "in" / "good"
    make_recording(good / "video.mp4", 6).write_log()
    (good / "task_name.json").write_text('{"task_name": "Save it", "description": ""}')
    for number, spoil in enumerate(FAULTS.values()):
        spoil(shutil.copytree(good, good.with_name(str(number))))
    result = import_dataset("recording", good.parent, tmp_path / "out", runner=Runner(1))
    assert [line.record().task for line in read_lines(result.path)] == ["Save it"]
    assert all(words in reject.reason for words, reject in zip(FAULTS, result.rejects, strict=True))
    for number in range(len(FAULTS)):
        shutil.copytree(good, good.with_name(str(number)), dirs_exist_ok=True)
    assert import_dataset("recording", good.parent, tmp_path / "out", runner=Runner(1)).tally.records == len(FAULTS) + 1


def test_the_truth_scores_full_marks_against_itself(truth, capsys):
    report = audit(truth, truth)
    assert report["all"]["f1"] == 1
    assert [report["shares"][name] for name in ("too_late", "too_early", "cursor_on_target")] == [0, 0, 0]
    audit_command(truth, truth)
    assert "cursor_on_target" in capsys.readouterr().out


def test_each_kind_of_mistake_is_counted(truth, tmp_path):
    record = json.loads(truth.read_text())
    steps, notes = record["steps"], record["source"]["steps"]
    clicks = [place for place, step in enumerate(steps) if step["action"]["type"] == "click"]
    typed = [step for step in steps if step["action"]["type"] == "type"]
    steps[clicks[0]]["action"]["type"] = "right_click"
    steps[clicks[1]]["time"] += 1.01
    steps[clicks[2]]["time"] += 0.99
    steps[clicks[3]]["action"]["point"][0] += 0.024  # 2.09% of the diagonal.
    steps[clicks[4]]["action"]["point"][1] += 0.04  # 1.96%.
    notes[clicks[5]]["screenshot_time"] = steps[clicks[5]]["time"] + 0.1
    notes[clicks[6]]["screenshot_time"] = steps[clicks[6]]["time"] - 0.1
    typed[0]["action"]["text"] += "!"
    (tmp_path / "mined.jsonl").write_text(json.dumps(record))
    report = audit(tmp_path, truth)
    click = report["types"]["click"]
    assert [len(clicks) - click[name] for name in ("true", "mined", "in_time", "right")] == [0, 1, 2, 3]
    assert report["types"]["right_click"]["precision"] == 0
    counts = {name: round(share * report["shares_of"][name]) for name, share in report["shares"].items()}
    assert (counts["too_late"], counts["cursor_on_target"], counts["text_exact"]) == (1, 2, len(typed) - 1)


def test_records_that_cannot_be_compared_are_refused(truth, tmp_path):
    record = json.loads(truth.read_text())
    (tmp_path / "two.jsonl").write_text(truth.read_text() + json.dumps(record | {"source": {"video": "other"}}))
    with pytest.raises(InputError, match="no records of the video 'other'"):
        audit(tmp_path / "two.jsonl", truth)
    del record["steps"][0]["time"]
    (tmp_path / "timeless.jsonl").write_text(json.dumps(record))
    with pytest.raises(InputError, match=r"timeless\.jsonl:1: a step has no time"):
        audit(tmp_path / "timeless.jsonl", truth)
