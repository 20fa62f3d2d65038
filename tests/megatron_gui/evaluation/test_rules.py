"""Each benchmark's rule at its edges, worked by hand."""

import math
from functools import partial

import pytest

from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Size
from megatron_gui.evaluation.benchmarks import agentnetbench, aitw, android_control, cagui, grounding, mind2web, records
from megatron_gui.evaluation.benchmarks.android_control import Node
from megatron_gui.evaluation.benchmarks.phones import grown, taps_match


def click(x, y, type="click", **more):
    return Action(type=type, point=(x, y), **more)


def scroll(direction):
    return Action(type="scroll", direction=direction)


def drag(x, y, *end):
    return Action(type="drag", point=(x, y), end=end)


def typed(text, type="type", **more):
    return Action(type=type, text=text, **more)


def key(*keys):
    return Action(type="key", keys=keys)


DONE, GAVE_UP, WAIT = (
    Action(type="finish", status="success"),
    Action(type="finish", status="failure"),
    Action(type="wait"),
)
MIDDLE = click(0.5, 0.5)


def right(judge, *answers):
    return [judge(answer)["accuracy"] for answer in answers]


def test_a_boxs_edges_are_inside_it():
    judge = partial(grounding.in_box, Box(0.25, 0.25, 0.5, 0.75))
    assert right(judge, click(0.25, 0.75), click(0.5, 0.25), click(0.5001, 0.5), WAIT, None) == [1, 1, 0, 0, 0]


def test_a_polygon_is_no_rectangle_and_holds_only_its_left_and_top_edges():
    judge = partial(grounding.in_polygon, [10, 10, 80, 10, 80, 40, 40, 40, 40, 80, 10, 80], Size(160, 160))
    pixels = [(20, 60), (60, 20), (60, 60), (10, 20), (20, 10), (80, 20), (20, 80)]
    assert right(judge, *(click(x / 160, y / 160) for x, y in pixels), None) == [1, 1, 0, 1, 1, 0, 0, 0]


def test_garbage_is_no_refusal():
    assert right(grounding.refuses, WAIT, GAVE_UP, DONE, click(0, 0), None) == [1, 1, 0, 0, 0]


def test_a_box_grows_by_what_is_added_and_keeps_its_size_at_the_corner():
    assert grown(Box(0.4, 0.4, 0.6, 0.5), 1.4) == pytest.approx((0.26, 0.33, 0.74, 0.57))
    assert grown(Box(0, 0, 0.1, 0.5), 1.4) == pytest.approx((0, 0, 0.24, 1))


def test_aitw():
    def judge(truth, *boxes):
        return partial(aitw.judge, truth, boxes)

    assert right(judge(MIDDLE), click(0.6399, 0.5), click(0.6401, 0.5), click(0.6, 0.6), None) == [1, 0, 0, 0]
    assert right(judge(MIDDLE, Box(0.4, 0.4, 0.6, 0.6)), click(0.739, 0.261), click(0.741, 0.5)) == [1, 0]
    assert right(judge(MIDDLE, Box(0.8, 0.8, 0.9, 0.9)), click(0.85, 0.85)) == [0]
    assert right(judge(MIDDLE), drag(0.5, 0.5, 0.5, 0.539), drag(0.5, 0.5, 0.5, 0.541)) == [1, 0]
    tie = drag(0.25, 0.25, 0.5, 0.5)
    assert right(judge(scroll("up")), scroll("down"), scroll("left"), tie, MIDDLE) == [1, 0, 1, 0]
    assert right(judge(typed("cats")), typed("dogs"), key("enter")) == [1, 0]
    assert right(judge(key("back")), key("back"), key("home")) + right(judge(DONE), DONE, GAVE_UP) == [1, 0, 1, 0]


def test_cagui():
    def judge(truth, *boxes):
        return partial(cagui.judge, truth, partial(taps_match, boxes=boxes, added=cagui.ADDED))

    wide = Box(0.1, 0.45, 0.6, 0.55)
    assert right(judge(MIDDLE, wide), click(0.051, 0.5), click(0.049, 0.5), click(0.5, 0.639), click(0.5, 0.641)) == [
        1,
        0,
        1,
        0,
    ]
    press = click(0.5, 0.5, "long_press")
    assert right(judge(press), click(0.5, 0.5, "long_press", seconds=9), MIDDLE) == [1, 0]
    assert right(judge(scroll("down")), scroll("up"), drag(0.5, 0.5, 0.25, 0.25), drag(0.5, 0.5, 0.5, 0.49)) == [
        0,
        1,
        1,
    ]
    assert right(judge(typed("北京 Cafe")), typed(" 北京 cafe 咖啡"), typed("北京"), typed(""), typed("上海")) == [
        1,
        1,
        1,
        0,
    ]
    assert right(judge(WAIT), DONE, GAVE_UP, MIDDLE, None) + right(judge(DONE), WAIT) == [1, 1, 0, 0, 1]
    assert judge(key("home"))(key("back")) == {"accuracy": False, "type_match": True}


def test_android_control_as_os_atlas_scores_it():
    def judge(truth):
        return partial(android_control.os_atlas, truth)

    assert right(judge(MIDDLE), click(0.5, 0.6399), click(0.5, 0.6401), click(0.5, 0.5, "long_press")) == [1, 0, 0]
    assert "grounding" not in judge(MIDDLE)(WAIT) and judge(MIDDLE)(click(0, 0))["grounding"] is False
    assert right(judge(typed("new york")), typed("new jersey"), typed("new"), typed("old york")) == [1, 0, 0]
    assert right(judge(typed("Maps", "open_app")), typed("Maps", "open_app"), typed("Mail", "open_app")) == [1, 0]
    assert right(judge(scroll("up")), scroll("up"), scroll("down")) == [1, 0]


def test_android_control_as_agentcpm_scores_it():
    column = [Node(Box(0.4, top, 0.6, top + 0.05), "") for top in (0.475, 0.6, 0.7, 0.8, 0.9, 0.02)]
    judge = partial(android_control.agentcpm, MIDDLE, column)
    assert right(judge, click(0.619, 0.5), click(0.621, 0.5), click(0.5, 0.92), click(0.5, 0.04)) == [1, 0, 1, 0]
    assert right(partial(android_control.agentcpm, MIDDLE, []), click(0.539, 0.5), click(0.541, 0.5)) == [1, 0]


def test_android_control_as_uground_scores_it():
    nodes = [Node(Box(0, 0, 1, 1), ""), Node(Box(0.4, 0.4, 0.6, 0.6), "google maps"), Node(Box(0, 0, 0.1, 0.1), "back")]

    def judge(truth):
        return partial(android_control.uground, truth, nodes)

    assert right(judge(MIDDLE), click(0.6, 0.4), click(0.601, 0.5)) == [1, 0]
    assert right(judge(typed("Hi")), typed("Hi"), typed("hi")) == [1, 0]
    assert right(judge(typed("Maps", "open_app")), typed("Maps", "open_app"), MIDDLE, click(0.9, 0.9)) == [1, 1, 0]
    assert right(judge(key("back")), key("back"), click(0.05, 0.05), MIDDLE) + right(judge(DONE), DONE, GAVE_UP) == [
        1,
        1,
        0,
        1,
        0,
    ]


def test_agentnetbench():
    def judge(*options):
        def written(type, value, *boxes):
            name = {tuple: "position", list: "keys", int: "amount"}.get(
                value.__class__, "status" if type == "terminate" else "text"
            )
            value = dict(zip("xy", value, strict=True)) if name == "position" else value
            return {"type": type, "params": {name: value}, "metadata": {"bboxes": [{"rel_bbox": box} for box in boxes]}}

        return partial(agentnetbench.judge, [agentnetbench.read_calls([written(*call) for call in o]) for o in options])

    near, press = 0.01 * math.sqrt(2), ("click", (0.5, 0.5), [0.5, 0.5, 0.25, 0.25])
    found = right(judge([press]), click(0.75, 0.75), click(0.5 - near, 0.5), click(0.49 - near, 0.5), typed("x"), None)
    assert found == pytest.approx([1, 1, math.exp(-1.2), 0, 0])
    write = [("write", "Hello"), ("hotkey", ["Return"])]
    assert right(judge(write), typed("hello\n"), typed("hallo"), typed("hal")) == pytest.approx([1, 1, 0.4 / 0.8])
    wheel = [("moveTo", (0.5, 0.5)), ("scroll", -3)]
    assert right(judge(wheel), click(0.5, 0.5, "scroll", direction="up"), scroll("down"), click(0.5, 0.5, "move")) == [
        1,
        0,
        0.5,
    ]
    assert right(
        judge([("moveTo", (0.5, 0.5)), ("dragTo", (0, 0))]), drag(0.5, 0.5, 0, 0), drag(0.5, 0.5, 1, 1)
    ) == pytest.approx([1, 0.5])
    assert right(judge([press]), typed("extras are free", point=(0.5, 0.5))) == [1]
    assert right(judge([("hotkey", ["ctrl", "S"])]), key("s", "cmd"), key("s")) + right(
        judge([("hotkey", ["tab"])]), key("tab")
    ) == [1, 0, 0]
    assert right(judge([("terminate", "success")]), DONE, GAVE_UP) + right(judge([press], write), typed("Hello")) == [
        1,
        0,
        1,
    ]


def test_mind2web():
    box = (0.2504, 0.25, 0.5, 0.5)  # Rounded to three places, it starts at 0.25.
    judge = partial(mind2web.judge, typed("New York city", point=(0.3, 0.3), box=box))
    assert judge(typed("city york NEW new", point=(0.25, 0.25))) == {
        "accuracy": 1,
        "element_accuracy": 1,
        "operation_f1": 1,
    }
    assert judge(typed("new", point=(0.3, 0.3))) == {"accuracy": 0, "element_accuracy": 1, "operation_f1": 2 * 2 / 6}
    assert judge(typed("new york city", "select", point=(0.249, 0.3))) == {
        "accuracy": 0,
        "element_accuracy": 0,
        "operation_f1": 0.75,
    }
    assert right(partial(mind2web.judge, click(0.3, 0.3, "move", box=box)), click(0.3, 0.3), None) == [1, 0]


def test_records():
    boxed = partial(records.judge, click(0.5, 0.5, box=(0.499, 0.4, 0.501, 0.6)))
    assert right(boxed, click(0.5, 0.6), click(0.51, 0.5), click(0.5, 0.5, "move")) == [1, 0, 0]
    assert right(partial(records.judge, drag(0.5, 0.5, 0, 0)), drag(0.519, 0.5, 0, 0), drag(0.5, 0.5, 0.021, 0)) == [
        1,
        0,
    ]
    assert right(partial(records.judge, typed("a\n")), typed(" a\n"), typed("a")) == [1, 0]
