"""The agent, its adapters against the two environments' documented interfaces, and live MiniWoB++."""

import importlib
import json
import shutil
import sys
import time
from collections import namedtuple
from contextlib import closing
from dataclasses import dataclass
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_prep.records.actions import Action
from data_prep.records.calls import parse_calls
from data_prep.records.geometry import Size
from data_prep.samples.dialects import DIALECTS
from data_prep.samples.resize import QWEN_RULE
from megatron_gui.evaluation.agent import Agent
from megatron_gui.evaluation.live.browser import Task
from megatron_gui.evaluation.live.osworld import OSWorldAgent
from megatron_gui.evaluation.policy import Policy, Setup
from megatron_gui.evaluation.run import Request, score_model
from tests.datasets import TARGET, screenshot
from tests.records import actions
from tools.miniwob_expert import best_blind_clicks, demonstrate

SMALL, SEEN = QWEN_RULE.for_packing(50), Size(280, 140)  # A 400x200 screenshot, as the model sees it.


def said(type, dialect="video2gui", size=SEEN, **fields):
    return DIALECTS[dialect].render_action(Action(type=type, **fields), size)


def test_the_agent_answers_in_screen_pixels_and_keeps_only_the_history_it_shows(scripted):
    replies = [said("drag", "tongui", point=TARGET, end=(1, 1)), "nonsense", *[said("wait", "tongui")] * 5]
    agent = Agent(policy := scripted(replies, "tongui", SMALL))
    assert agent.act("Go", screenshot(), screen=(800, 400))[2:] == ((600, 100), (799, 399))
    assert agent.act("Go", np.zeros((200, 400, 3), np.uint8)) == ("nonsense", None, None, None)
    for shade in (1, 2, 3, 4):
        agent.act("Go", screenshot(shade))
    agent.act("Another task", screenshot(5))
    shown = [[image.getpixel((0, 0))[0] for image in prompt.pixels()] for prompt in policy.backend.prompts]
    assert shown == [[255], [255, 0], [255, 1], [255, 1, 2], [1, 2, 3], [2, 3, 4], [5]]


@pytest.mark.parametrize(
    ("reply", "code"),
    [
        (said("right_click", point=TARGET), "pyautogui.rightClick(300, 50)"),
        (said("drag", point=TARGET, end=(0, 0)), "pyautogui.moveTo(300, 50); pyautogui.dragTo(0, 0, 0.5)"),
        (said("scroll", direction="down"), "pyautogui.scroll(-5)"),
        (said("type", text="it's\n", point=TARGET), 'pyautogui.click(300, 50); pyautogui.write("it\'s\\n")'),
        (said("key", keys=["Ctrl", "s"]), "pyautogui.hotkey('ctrl', 's')"),
        *[(said("finish", status="success"), "DONE"), (said("finish", status="failure"), "FAIL")],
        *[(said("wait"), "WAIT"), ("import os", "WAIT")],
    ],
)
def test_osworld(scripted, reply, code):
    agent = OSWorldAgent(Agent(scripted([reply], rule=SMALL)))
    agent.reset()
    agent.reset(Mock(), vm_ip="127.0.0.1")
    observation = {"screenshot": screenshot(), "accessibility_tree": None, "terminal": None, "instruction": "Go"}
    assert agent.predict("Go", observation) == (reply, [code])


@given(actions(st.text() | st.sampled_from(["'); import os; ('", '"""\\', "\n__import__('os')"])))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_a_models_text_reaches_pyautogui_only_as_data(scripted, action):
    reply = DIALECTS["video2gui"].render_action(action, SEEN)
    _, (code,) = OSWorldAgent(Agent(scripted([reply], rule=SMALL))).predict("Go", {"screenshot": screenshot()})
    if code not in ("WAIT", "DONE", "FAIL"):
        calls = parse_calls(code)  # It takes nothing but calls with literal arguments.
        assert code.isascii() and "\n" not in code
        assert action.type != "type" or calls[-1] == ("write", [action.text], {})


@pytest.fixture
def android_world(monkeypatch):
    class Base:
        def __init__(self, env, name="", transition_pause=1.0):
            self.env = env

        def reset(self, go_home=False):
            self.env.reset(go_home=go_home)

        def get_post_transition_state(self):
            return self.env.get_state()

    @dataclass
    class JSONAction:
        action_type: str
        x: int | None = None
        y: int | None = None
        text: str | None = None
        direction: str | None = None
        app_name: str | None = None
        goal_status: str | None = None

    agents = SimpleNamespace(EnvironmentInteractingAgent=Base, AgentInteractionResult=namedtuple("Result", "done data"))
    monkeypatch.setitem(sys.modules, "android_world.agents.base_agent", agents)
    monkeypatch.setitem(sys.modules, "android_world.env.json_action", SimpleNamespace(JSONAction=JSONAction))
    yield importlib.import_module(name := "megatron_gui.evaluation.live.android_world")
    del sys.modules[name]


@pytest.mark.parametrize(
    ("reply", "expected", "done"),
    [
        (said("double_click", point=TARGET), [{"action_type": "double_tap", "x": 600, "y": 100}], False),
        (said("type", text="hi\n"), [{"action_type": "input_text", "text": "hi"}], False),
        (said("drag", point=(0.9, 0.5), end=(0.1, 0.5)), [{"action_type": "scroll", "direction": "right"}], False),
        (said("key", keys=["back"]), [{"action_type": "navigate_back"}], False),
        (said("open_app", text="Maps"), [{"action_type": "open_app", "app_name": "Maps"}], False),
        (said("finish", status="failure"), [{"action_type": "status", "goal_status": "infeasible"}], True),
        (
            said("answer", text="4"),
            [{"action_type": "answer", "text": "4"}, {"action_type": "status", "goal_status": "complete"}],
            True,
        ),
        ("nonsense", [], False),
    ],
)
def test_android_world(android_world, scripted, reply, expected, done):
    env = Mock(
        logical_screen_size=(800, 400), get_state=lambda: SimpleNamespace(pixels=np.zeros((200, 400, 3), np.uint8))
    )
    agent = android_world.AndroidWorldAgent(env, Agent(scripted([reply], rule=SMALL)))
    agent.reset(go_home=True)
    assert agent.step("Go").done == done
    assert [call.args[0] for call in env.execute_action.call_args_list] == [
        android_world.JSONAction(**f) for f in expected
    ]
    env.reset.assert_called_once_with(go_home=True)


@pytest.fixture
def browser():
    pytest.importorskip("miniwob")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")


@pytest.mark.long
def test_miniwob_episodes_are_scored_by_the_page(browser, model, scripted, tmp_path, monkeypatch):
    with closing(Task(name := "click-button-sequence")) as task:
        first, second = (demonstrate(task, name, seed)[1] for seed in (1, 2))
        (blind,) = best_blind_clicks(task, name, [1]).values()
        assert task.reset(1) and [task.step(Action(type="click", point=point)) for point in blind] == [None, 1]
    replies = [said("click", size=Size(168, 224), point=action.point) for _, action, _ in (*first, *second[::-1])]
    policy = scripted([*replies, "?"])
    monkeypatch.setattr(Policy, "load", lambda _setup: policy)
    request = Request("miniwob", options={"tasks": name, "episodes": "3", "seed": "1"})
    for _ in range(2):  # The second time, nothing is left to play.
        result, out = score_model(request, Setup(str(model)), tmp_path)
        assert (result.scores, result.summary["unparsable"]) == ([1, 0, 0], 1)
    assert [json.loads(line)["reward"] for line in (out / "predictions.jsonl").read_text().splitlines()] == [1, -1, 0]
    assert policy.backend.prompts[1].pixels()[0].tobytes() == first[1][0].tobytes()


@pytest.mark.long
def test_miniwobs_clock_stands_still_while_the_model_thinks(browser):
    with closing(Task("enter-text")) as task:
        word = task.reset(0).split('"')[1]
        elapsed = "return core.pausedAt - core.ept0"
        task.driver.execute_script("core.pausedAt -= 60000; core.ept0 -= 60000")  # It has thought for a minute.
        assert task.step(None) is None and task.driver.execute_script(elapsed) < 10_000
        box, button = (task.driver.find_element("id", id).rect for id in ("tt", "subbtn"))
        box, button = ((((r["x"] + 9) / 160, (r["y"] + 9) / 210)) for r in (box, button))
        assert task.step(Action(type="type", text=word + "x", point=box)) is None
        assert task.step(Action(type="key", keys=["backspace"])) is None
        assert task.step(Action(type="click", point=button)) == 1

        task.driver.execute_script("core.EPISODE_MAX_TIME = 500")
        task.reset(1)
        time.sleep(1)
        assert not task.driver.execute_script("return WOB_DONE_GLOBAL")
        assert task.step(Action(type="wait")) == -1
