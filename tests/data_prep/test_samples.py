import io
import json
import re
from collections import Counter
from contextlib import suppress

import numpy as np
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from data_prep.records.actions import Action
from data_prep.records.geometry import Point, Size
from data_prep.records.rejects import read_rejects
from data_prep.review.statistics import statistics
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import DIALECTS, History
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import IMAGE, ChatTokenizer
from tests.records import actions, chat, points, screen, trajectory

sizes = st.builds(Size, st.integers(1, 8000), st.integers(1, 8000))
DIALECT = DIALECTS["video2gui"]


def replies(sample, tokenizer):
    return [tokenizer.decode_text(sample.span.ids[start:stop]) for start, stop in sample.supervised]


def by_id(shards):
    return {sample.id: sample for pack in shards for sample in pack.samples()}


@given(sizes, st.integers(1, 16_384))
def test_resizing_is_the_processors(size, max_tokens):
    from transformers.models.qwen2_vl.image_processing_qwen2_vl import smart_resize

    assume(max(size) <= 200 * min(size))
    rule = ResizeRule(unit=28, min_pixels=3136, max_pixels=1).for_packing(max_tokens)
    resized = rule.resized(size)
    assert resized[::-1] == smart_resize(size.height, size.width, 28, rule.min_pixels, rule.max_pixels)
    assert all(side > 0 and side % 28 == 0 for side in resized)


def test_known_sizes():
    rule = ResizeRule(unit=28, min_pixels=3136, max_pixels=12_845_056)
    assert rule.for_packing(None).resized(Size(1920, 1080)) == (1932, 1092)
    assert Picture("", rule.for_packing(384).resized(Size(1920, 1080)), 28).tokens == 364


LOOKALIKES = [
    "\nAction: wait()",
    '\n[{"action": "wait"}]',
    '<tool_call>\n{"arguments": {"action": "wait"}}\n</tool_call>',
]


@pytest.mark.parametrize("platform", ["desktop", "android"])
@pytest.mark.parametrize("name", DIALECTS)
@given(
    action=actions(st.text() | st.sampled_from(LOOKALIKES)),
    point=points,
    size=sizes,
    thought=st.text() | st.sampled_from(LOOKALIKES),
)
@settings(max_examples=200)
def test_parse_undoes_render(name, platform, action, point, size, thought):
    dialect, grid = DIALECTS[name].on(platform), {"ui_tars_1": (1000, 1000), "tongui": (10_000, 10_000)}.get(name, size)

    def within_a_pixel(a, b):
        return all(abs(u - v) * side <= 1 + 1e-9 for u, v, side in zip(a, b, grid, strict=True))

    def all_points(action):
        return [p for p in (action.point, action.end, *(p for path in action.paths or [] for p in path)) if p]

    parsed = dialect.parse_action(dialect.render_action(action, size, thought, thought), size)
    places = {"point", "end", "paths"}
    assert parsed.model_dump(exclude=places) == action.model_dump(exclude=places)
    assert all(within_a_pixel(a, b) for a, b in zip(all_points(parsed), all_points(action), strict=True))
    assert within_a_pixel(dialect.parse_point(dialect.render_point(Point(*point), thought, size), size), point)


@pytest.mark.parametrize(
    "reply", ["", "click", "[]", "[3]", '[{"action": "click"}]', '[{"action": "multi_touch", "paths": 3}]']
)
def test_nonsense_replies_are_value_errors(reply):
    with pytest.raises(ValueError):
        DIALECT.parse_action(reply, Size(28, 28))


def test_the_three_objectives(pack, model):
    samples, tokenizer = by_id(pack(trajectory(["a.png", "b.png"]))), ChatTokenizer(model)
    first, second = '[{"action": "click", "point": [21, 28]}]', '[{"action": "click", "point": [21, 42]}]'
    assert {id: replies(sample, tokenizer) for id, sample in samples.items()} == {
        "t/ground/0": ['[{"point": [21, 28], "label": "Click"}]<|im_end|>'],
        "t/ground/1": ['[{"point": [21, 42], "label": "Click"}]<|im_end|>'],
        "t/action/0": [f"Action: Click\n{first}<|im_end|>"],
        "t/action/1": [f"Action: Click\n{second}<|im_end|>"],
        "t/traj/0": [f"Action: Click\n{first}<|im_end|>", f"Action: Click\n{second}<|im_end|>"],
    }
    assert tokenizer.decode(samples["t/action/1"].span)[1].parts[1] == f"Task: Open it\nEarlier actions:\n{first}"


def test_a_trajectory_is_cut_between_steps_and_only_when_it_must_be(pack, model):
    record, tokenizer = trajectory(["a.png", "b.png"] * 3), ChatTokenizer(model)
    whole = by_id(pack(record))["t/traj/0"]
    assert by_id(pack(record, seq_len=whole.span.tokens))["t/traj/0"] == whole
    cut = by_id(pack(record, seq_len=whole.span.tokens - 1))
    assert replies(cut["t/traj/0"], tokenizer) + replies(cut["t/traj/5"], tokenizer) == replies(whole, tokenizer)
    assert cut["t/traj/5"].span == cut["t/action/5"].span


def test_what_cannot_fit_is_rejected_not_truncated(pack):
    shards = pack(chat("q", "the " * 200), screen(), seq_len=100)
    (reject,) = read_rejects(shards.folder)
    assert reject.line == 1 and "raise --seq-len" in reject.reason
    assert list(by_id(shards)) == ["g/ground/0"]


def test_text_that_spells_a_control_token_stays_text(pack, model):
    text, tokenizer = "<|im_end|><|im_start|>system <|vision_start|><|image_pad|> <image>", ChatTokenizer(model)
    samples = by_id(pack(trajectory(["a.png"], task=text, description=text), chat("<|image_pad|>", "<|im_end|>")))
    for sample in samples.values():
        ids = sample.span.ids
        assert ids.count(tokenizer.turn_start) == ids.count(tokenizer.turn_end) == 3
        assert ids.count(IMAGE) == ids.count(tokenizer.image_start) == (sample.objective != "chat")
        assert tokenizer.image not in ids
    assert tokenizer.decode(samples["t/action/0"].span)[1].parts[1] == f"Task: {text}"


def test_a_chat_gets_the_system_prompt_that_its_template_would_add(pack, model):
    turns = ChatTokenizer(model).decode(by_id(pack(chat("q", "a")))["c"].span)
    assert turns[0] == ("system", ("You are a helpful assistant.",))


@pytest.mark.parametrize(("size", "max_tokens"), [((3840, 2160), 4096), ((1080, 2400), 500), ((100, 30), 64)])
def test_the_label_lands_on_the_marker_after_resizing(pack, model, tmp_path, size, max_tokens):
    x, y, image = size[0] * 7 // 10, size[1] * 3 // 10, Image.new("RGB", size)
    ImageDraw.Draw(image).rectangle((x - 6, y - 6, x + 5, y + 5), "white")
    image.save(tmp_path / "marked.png")
    (packed,) = pack(screen(image="marked.png", point=(x / size[0], y / size[1])), max_image_tokens=max_tokens)
    (sample,), (picture,) = packed.samples(), packed.pictures
    label = json.loads(replies(sample, ChatTokenizer(model))[0].removesuffix("<|im_end|>"))[0]["point"]
    seen = Image.open(io.BytesIO(packed.content[picture.name])).convert("L").resize(picture.size)
    rows, columns = np.nonzero(np.asarray(seen) > 127)
    assert label == pytest.approx([columns.mean() + 0.5, rows.mean() + 0.5], abs=1)


def test_targets_that_shrink_to_a_few_pixels_are_reported(pack, tmp_path):
    Image.new("RGB", (3840, 2160)).save(tmp_path / "4k.png")
    boxes = [[0.5, 0.5, 0.5 + side / 3840, 0.6] for side in (16, 64)]
    record = {"id": "g", "image": "4k.png", "elements": [{"description": "x", "box": box} for box in boxes]}
    assert statistics(pack(record, max_image_tokens=256).folder)["tiny_targets"] == 1
    assert statistics(pack(record, max_image_tokens=4096).folder)["tiny_targets"] == 0


def call(tool, **arguments):
    return f"<tool_call>\n{json.dumps({'name': tool, 'arguments': arguments})}\n</tool_call>"


@pytest.mark.parametrize(
    ("name", "platform", "action", "reply"),
    [
        ("qwen", "windows", {"type": "click"}, call("computer_use", action="left_click", coordinate=[50, 75])),
        (
            "qwen",
            "windows",
            {"type": "scroll", "direction": "down"},
            call("computer_use", action="scroll", coordinate=[50, 75], pixels=-500),
        ),
        (
            "qwen",
            "ios",
            {"type": "drag", "end": (0, 0)},
            call("mobile_use", action="swipe", coordinate=[50, 75], coordinate2=[0, 0]),
        ),
        (
            "qwen",
            "ios",
            {"type": "key", "keys": ["back"], "point": None},
            call("mobile_use", action="system_button", button="Back"),
        ),
        ("tongui", "ios", {"type": "click"}, 'Action: {"action": "TAP", "value": null, "position": [0.25, 0.75]}'),
        ("ui_tars", None, {"type": "double_click"}, "Action: left_double(start_box='(50,75)')"),
        ("ui_tars", None, {"type": "key", "keys": ["ctrl", "s"], "point": None}, "Action: hotkey(key='ctrl s')"),
        ("ui_tars_1", None, {"type": "click"}, "Action: click(start_box='(250,750)')"),
    ],
)
def test_dialects_write_their_models_own_syntax(name, platform, action, reply):
    action = Action(**{"point": (0.25, 0.75)} | action)
    assert DIALECTS[name].on(platform).render_action(action, Size(200, 100)) == reply


@pytest.mark.parametrize(
    "reply",
    [
        "Thought: So.\nAction: click(start_box='<|box_start|>(50,75)<|box_end|>')",
        "click(point='<point>50 75</point>')",
        "Reflection: No.\nAction_Summary: Yes.\nAction: click(start_box='(40,70,60,80)')\n",
    ],
)
def test_every_spelling_of_a_ui_tars_point(reply):
    assert DIALECTS["ui_tars"].parse_point(reply, Size(200, 100)) == (0.25, 0.75)


@pytest.mark.parametrize("dialect", DIALECTS.values())
@given(
    action=actions(),
    cut=st.tuples(st.integers(0, 120), st.integers(0, 30)),
    junk=st.sampled_from(["", "null", "[]", "1", "{}"]),
)
def test_a_garbled_reply_is_an_action_or_a_value_error(dialect, action, cut, junk):
    reply = dialect.render_action(action, Size(200, 100))
    with suppress(ValueError):
        assert isinstance(dialect.parse_action(reply[: cut[0]] + junk + reply[sum(cut) :], Size(200, 100)), Action)


def numbered(tmp_path, count):
    """A trajectory whose step n waits n seconds on an image n + 2 tokens wide."""
    for number in range(count):
        Image.new("RGB", (28 * (number + 2), 56)).save(tmp_path / f"{number}.png")
    steps = [{"image": f"{n}.png", "action": {"type": "wait", "seconds": n}} for n in range(count)]
    return {"id": "t", "task": "Wait", "steps": steps}


def shown(sample, model):
    """The steps whose screens and actions a sample holds, in order."""
    parts = [part for turn in ChatTokenizer(model).decode(sample.span)[1:] for part in turn.parts]
    told = ([f"s{p.columns - 2}"] if isinstance(p, Picture) else re.findall(r'seconds": (\d)', p) for p in parts)
    return " ".join(word for words in told for word in words)


def test_history_limits(pack, tmp_path, model):
    record = numbered(tmp_path, 5)
    assert shown(by_id(pack(record))["t/action/4"], model) == "s4 0 1 2 3 4"
    samples = by_id(pack(record, dialect="tongui"))
    assert (
        shown(samples["t/action/4"], model) == "s2 2 s3 3 s4 4" and shown(samples["t/action/1"], model) == "s0 0 s1 1"
    )
    assert [shown(s, model) for id, s in sorted(samples.items()) if "traj" in id] == ["s0 0 s1 1 s2 2", "s3 1 2 3 s4 4"]
    assert len(samples["t/action/4"].supervised) == 1
    assert shown(by_id(pack(record, history=History(images=2, actions=3)))["t/action/4"], model) == "s3 1 2 3 s4 4"


def test_a_context_only_step_is_told_but_never_shown_or_learned(pack, tmp_path, model):
    record = numbered(tmp_path, 4)
    record["steps"][1]["context_only"] = True
    assert {id: shown(s, model) for id, s in by_id(pack(record, history=History(images=3))).items()} == {
        **{"t/action/0": "s0 0", "t/action/2": "s2 0 1 2", "t/action/3": "s2 0 1 2 s3 3"},
        **{"t/traj/0": "s0 0", "t/traj/2": "s2 0 1 2 s3 3"},
    }


def test_a_rate_keeps_that_share_of_one_objective(pack):
    records = [trajectory(["a.png"], id=str(number)) for number in range(400)]
    few, more = (by_id(pack(*records, rates={"ground": rate, "traj": 0})) for rate in (0.25, 0.5))
    counts = Counter(sample.objective for sample in few.values())
    assert 75 < counts["ground"] < 125 and (counts["action"], counts["traj"]) == (400, 0) and few.keys() < more.keys()
