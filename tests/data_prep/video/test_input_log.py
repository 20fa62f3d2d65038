import json
from collections import Counter

import pytest

from data_prep.errors import InputError
from data_prep.importers.input_actions import reduce_events
from data_prep.importers.input_log import InputLog


def reduced(folder, *events, gap=0.1, **metadata):
    """A number among the events is a pause."""
    now, lines = 100.0, []
    for event in (event for group in events for event in (group if isinstance(group, list) else [group])):
        now += gap if isinstance(event, dict) else event
        lines += [json.dumps({"time_stamp": now, **event})] if isinstance(event, dict) else []
    (folder / "events.jsonl").write_text("\n".join(lines))
    screen = {"screen_width": 1000, "screen_height": 500, "video_start_timestamp": 100}
    (folder / "metadata.json").write_text(json.dumps(screen | metadata))
    return reduce_events(InputLog(folder / "events.jsonl"))


def said(gestures):
    return [
        (gesture.type, *gesture.action.model_dump(exclude_none=True, exclude={"type"}).values()) for gesture in gestures
    ]


def click(x=100, y=100, to=None, button="left"):
    places = [(x, y, True), (*(to or (x, y)), False)]
    return [{"action": "click", "x": x, "y": y, "button": button, "pressed": down} for x, y, down in places]


def down(name):
    return {"action": "press", "name": name}


def up(name):
    return {"action": "release", "name": name}


def keys(*names):
    return [event for name in names for event in (down(name), up(name))]


def wheel(dx, dy):
    return {"action": "scroll", "x": 500, "y": 250, "dx": dx, "dy": dy}


HERE, MIDDLE = (0.1, 0.2), (0.5, 0.5)


@pytest.mark.parametrize(
    ("events", "expected"),
    [
        ([click(to=(103, 102))], [("click", HERE)]),
        ([click(to=(300, 100))], [("drag", HERE, (0.3, 0.2))]),
        ([click(), click()], [("double_click", HERE)]),
        ([click(), click(), click(), click()], [("triple_click", HERE), ("click", HERE)]),
        ([click(), 0.4, click()], [("click", HERE)] * 2),
        ([click(), click(500, 250)], [("click", HERE), ("click", MIDDLE)]),
        ([click(button="right"), click()], [("right_click", HERE), ("click", HERE)]),
        ([click(button="x1")], [("key", ["browserback"])]),
        (
            [wheel(0, -1), wheel(0, 0), wheel(0, -3), wheel(0, 1)],
            [("scroll", MIDDLE, "down"), ("scroll", MIDDLE, "up")],
        ),
        ([wheel(0, -1), 1.0, wheel(0, -1)], [("scroll", MIDDLE, "down")] * 2),
        ([down("shift_r"), keys("H"), up("shift_r"), keys("i", "space", "x", "backspace", "é")], [("type", "Hi é")]),
        ([keys("a", "backspace", "backspace", "enter")], [("key", ["backspace"]), ("key", ["enter"])]),
        ([down("ctrl_l"), keys("\x13"), up("ctrl_l"), keys("s")], [("key", ["ctrl", "s"]), ("type", "s")]),
        ([down("shift"), keys("tab"), up("shift")], [("key", ["shift", "tab"])]),
        ([down("ctrl_l"), down("alt_gr"), keys("@"), up("alt_gr"), up("ctrl_l")], [("type", "@")]),
        ([keys("cmd", "shift", "caps_lock")], [("key", ["win"])]),
    ],
)
def test_events_reduce_to_actions(tmp_path, events, expected):
    assert said(reduced(tmp_path, *events)) == expected


def test_what_an_action_cannot_express_is_marked(tmp_path):
    gestures = reduced(tmp_path, down("ctrl"), click(), up("ctrl"), 1.0, click(), keys(None))
    assert [gesture.partial for gesture in gestures] == [True, False, True]


def test_time_stands_still_while_the_recorder_is_paused(tmp_path):
    gestures = reduced(tmp_path, 1.0, keys("tab"), {"action": "pause"}, 60.0, {"action": "resume"}, 2.0, click(), gap=0)
    assert [gesture.start for gesture in gestures] == [1, 3]


def test_a_bad_line_or_a_missing_clock_is_named(tmp_path):
    with pytest.raises(InputError, match=r"events\.jsonl:3: a click needs x and y"):
        reduced(tmp_path, click(), {"action": "click", "pressed": True})
    with pytest.raises(InputError, match="add video_start_timestamp"):
        reduced(tmp_path, click(), video_start_timestamp=None)


def test_a_real_ducktrack_log(samples):
    gestures = reduce_events(InputLog(samples / "event_log" / "events.jsonl"))
    assert said(gestures[:3])[1:] == [("type", "wikipedia"), ("key", ["enter"])]
    assert gestures[0].start == pytest.approx(0.662, abs=0.001)
    assert gestures[0].action.point == pytest.approx((1319.11 / 1512, 65.07 / 982), abs=1e-4)
    counts = Counter(gesture.type for gesture in gestures)
    assert (counts["triple_click"], counts["drag"]) == (1, 3)
    assert next(gesture for gesture in gestures if gesture.type == "scroll").action.direction == "down"
