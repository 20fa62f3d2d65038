import json
import shutil

import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.importers.run import import_dataset
from data_prep.records.actions import Action
from data_prep.records.jsonl import read_lines


def imported(format, source, out, **options):
    result = import_dataset(format, source, out, **options)
    records = [line.record() for line in read_lines(result.path)]
    assert all((out / image).is_file() for record in records for image in record.images)
    return records, result.rejects


def test_real_agentnetbench(samples, tmp_path):
    (record,), rejects = imported("agentnetbench", samples / "agentnetbench", tmp_path)
    actions = [step.action for step in record.steps]
    assert not rejects
    assert [action.type for action in actions] == ["click", "type", "click", "scroll", "click", "click", "finish"]
    assert actions[0].point == (0.3271, 0.2694)
    assert actions[0].box == pytest.approx((332.76 / 1280, 185.51 / 720, 653.45 / 1280, 205.48 / 720))
    assert (actions[1].text, actions[3].direction, actions[6].status) == ("george orwell", "down", "success")


def test_real_aitz(samples, tmp_path):
    (record,), rejects = imported("aitz", samples / "aitz", tmp_path)
    home, swipe, tap, _ = record.steps
    assert not rejects and home.action == Action(type="key", keys=["home"])
    assert (swipe.action.direction, swipe.description) == ("down", "swipe up")  # The finger goes up.
    assert tap.action.point == pytest.approx((0.607, 0.498), abs=1e-3)  # The file has y first.


def test_a_bad_task_is_rejected_alone(samples, tmp_path):
    shutil.copytree(samples / "agentnetbench", tmp_path / "in", copy_function=shutil.copyfile)
    (tmp_path / "in").chmod(0o755)
    (tmp_path / "in" / "cut.json").write_text('{"task_id": ')
    (tmp_path / "in" / "list.json").write_text("[]")
    records, rejects = imported("agentnetbench", tmp_path / "in", tmp_path / "in" / "out")
    assert len(records) == 1 and [reject.file.rpartition("/")[2] for reject in rejects] == ["cut.json", "list.json"]


@pytest.mark.parametrize(
    ("calls", "action"),
    [
        ([("moveTo", {"position": {"x": 0.1, "y": 0.2}}), ("dragTo", {"position": {"x": 0.3, "y": 0.4}})],
         Action(type="drag", point=(0.1, 0.2), end=(0.3, 0.4))),
        ([("write", {"text": "hi"}), ("press", {"keys": ["Enter"]})], Action(type="type", text="hi\n")),
        ([("hotkey", {"keys": ["Ctrl", "s"]})], Action(type="key", keys=["ctrl", "s"])),
        ([("scroll", {"amount": 5})], Action(type="scroll", direction="up")),
        ([("hscroll", {"amount": -5})], Action(type="scroll", direction="left")),
    ],
)  # fmt: skip
def test_agentnetbench_actions(tmp_path, calls, action):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    step = {"step_num": 1, "image": "a.png", "ground_truth_actions": [{"type": t, "params": p} for t, p in calls]}
    (tmp_path / "t.json").write_text(json.dumps({"task_id": 1, "user_task_description": "x", "steps": [step]}))
    (record,), _ = imported("agentnetbench", tmp_path / "t.json", tmp_path / "out")
    assert record.steps[0].action == action


SHAREGPT = {"system": "S", "conversations": [{"from": "human", "value": "<image>Q"}, {"from": "gpt", "value": "A"}]}
OPENAI = {
    "messages": [{"role": r, "content": c} for r, c in (("system", "S"), ("user", "<image>Q"), ("assistant", "A"))]
}


@pytest.mark.parametrize("row", [SHAREGPT | {"images": ["图 片/a.png"]}, OPENAI | {"image": "图 片\\a.png"}])
@pytest.mark.parametrize(
    "save", [lambda rows: json.dumps(rows, indent=1), lambda rows: "\r\n".join(map(json.dumps, rows))]
)
def test_sharegpt_in_either_spelling_and_container(tmp_path, row, save):
    (tmp_path / "图 片").mkdir()
    Image.new("RGB", (9, 9)).save(tmp_path / "图 片" / "a.png")
    (tmp_path / "data.json").write_text(save([row, row | {"tools": "[1]"}, 7]), encoding="utf-8-sig")
    (record,), rejects = imported("sharegpt", tmp_path / "data.json", tmp_path / "out")
    assert [message.model_dump() for message in record.messages] == OPENAI["messages"]
    assert [reject.line or reject.item for reject in rejects] == [2, 3] and "`tools`" in rejects[0].reason


def test_imports_share_a_folder_and_a_failed_one_loses_nothing(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.json").write_text(json.dumps([{"messages": OPENAI["messages"][::2]}]))
        import_dataset("sharegpt", tmp_path / name / "train.json", tmp_path / "out")
    (tmp_path / "two" / "train.json").write_text('[{"mess')
    with pytest.raises(InputError, match=r"train\.json: not valid"):
        import_dataset("sharegpt", tmp_path / "two" / "train.json", tmp_path / "out")
    assert [len(list(read_lines(path))) for path in (tmp_path / "out").glob("*.jsonl")] == [1, 1]
