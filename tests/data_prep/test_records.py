import json

import pytest
from hypothesis import given

from data_prep.errors import reason
from data_prep.records import jsonl
from data_prep.records.actions import Action
from data_prep.records.schema import MAX_STEPS, to_record
from tests.records import actions, chat, screen, trajectory


@given(actions())
def test_actions_survive_json(action):
    assert Action.model_validate_json(action.model_dump_json(exclude_none=True)) == action


def with_action(**action):
    return {"id": "t", "task": "x", "steps": [{"image": "a.png", "action": action}]}


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (with_action(type="click", point=[640, 360]), "640 is off the screen"),
        (with_action(type="click", point=[-0.1, 0.5]), "off the screen"),
        (with_action(type="click", point=[float("nan"), 0.5]), "off the screen"),
        (with_action(type="click", point=[True, 0.5]), "valid number"),
        (with_action(type="click"), "click needs point"),
        (with_action(type="tap", point=[0, 0]), "unknown action type 'tap'"),
        (with_action(type="wait", text="x"), "wait takes no text"),
        (with_action(type="scroll", direction="in"), "up or down or left or right"),
        (with_action(type="click", point=[0.5, 0.5], box=[0.5, 0.5, 0.1, 0.1]), "not x, y, width, height"),
        (screen() | {"platfrom": "web"}, "platfrom"),
        (screen(descriptions=[" "]), "description"),
        (trajectory(["a.png"] * (MAX_STEPS + 1)), f"at most {MAX_STEPS}"),
        (chat("<image>", "a"), "1 <image> marks but there are 0 images"),
        (chat("q", "<image>", ["a.png"]), "only answer with text"),
        ({"id": "x"}, "not a record"),
    ],
)
def test_bad_records_name_their_fault(value, message):
    with pytest.raises(ValueError) as caught:
        to_record(value)
    assert message in reason(caught.value)


def test_letter_case_of_names_does_not_matter():
    assert Action(type="Scroll", direction="DOWN") == Action(type="scroll", direction="down")


def test_files_as_windows_saves_them(tmp_path):
    records = [screen("一", descriptions=["保存\u2028文件"]), chat("q", "a")]
    text = "\r\n\r\n".join(json.dumps(record, ensure_ascii=False) for record in records)
    (tmp_path / "r.jsonl").write_text(text, encoding="utf-8-sig", newline="")
    lines = list(jsonl.read_lines(tmp_path / "r.jsonl"))
    assert [line.record() for line in lines] == [to_record(record) for record in records]
    assert [line.number for line in lines] == [1, 3]


def test_numbers_written_as_text_are_numbers():
    assert to_record(screen(point=("0.5", "0.25"))) == to_record(screen(point=(0.5, 0.25)))


def test_a_json_array_is_named_as_the_cause(tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps([screen(), screen()], indent=1))
    with pytest.raises(ValueError, match="is a JSON array"):
        jsonl.record_files([tmp_path])


def test_an_oversized_line_spoils_only_itself(tmp_path, monkeypatch):
    monkeypatch.setattr(jsonl, "MAX_LINE_BYTES", 200)
    (tmp_path / "r.jsonl").write_text("x" * 1000 + "\n" + json.dumps(screen()))
    long, short = jsonl.read_lines(tmp_path / "r.jsonl")
    with pytest.raises(ValueError, match="longer than the limit"):
        long.record()
    assert (short.number, short.offset, short.record().id) == (2, 1001, "g")
