"""The agent for OSWorld's runner, with the `pyautogui` action space."""

from typing import Any

from megatron_gui.evaluation.agent import Agent, Decision

CLICKS = {"click": "click", "double_click": "doubleClick", "triple_click": "tripleClick", "right_click": "rightClick"}
CLICKS |= {"middle_click": "middleClick", "move": "moveTo"}
SCROLLS = {"up": ("scroll", 1), "down": ("scroll", -1), "left": ("hscroll", -1), "right": ("hscroll", 1)}
KEYS = {"cmd": "ctrl", "meta": "win", "super": "win", "control": "ctrl"}  # Its machines run Linux or Windows.
NOTCHES = 5


class OSWorldAgent:
    action_space, observation_type = "pyautogui", "screenshot"

    def __init__(self, agent: Agent) -> None:
        self.agent = agent

    def reset(self, *_logger: Any, **_machine: Any) -> None:
        self.agent.reset()

    def predict(self, instruction: str, obs: dict[str, Any]) -> tuple[str, list[str]]:
        decision = self.agent.act(instruction, obs["screenshot"])
        return decision.reply, ["; ".join(_statements(decision)) or "WAIT"]


def _statements(decision: Decision) -> list[str]:
    """Function names are ours. Whatever the model wrote is an argument, quoted by `ascii`."""
    action, point = decision.action, decision.point
    if action is None:
        return []
    place = [_call("moveTo" if action.type in ("scroll", "drag", "long_press") else "click", *point)] if point else []
    match action.type:
        case "finish" | "answer":
            return ["FAIL" if action.status == "failure" else "DONE"]
        case type if type in CLICKS and point:
            return [_call(CLICKS[type], *point)]
        case "drag" if decision.end:
            return [*place, _call("dragTo", *decision.end, 0.5)]
        case "long_press":
            return [*place, _call("mouseDown"), _call("sleep", min(action.seconds or 1, 10)), _call("mouseUp")]
        case "scroll" if action.direction:
            function, sign = SCROLLS[action.direction]
            return [*place, _call(function, sign * NOTCHES)]
        case "type" | "select":
            return [*place, _call("write", f"{action.text}" + "\n" * (action.type == "select"))]
        case "key" if action.keys:
            return [_call("hotkey", *(KEYS.get(key, key) for key in action.keys))]
    return []


def _call(function: str, *arguments: object) -> str:
    return f"pyautogui.{function}({', '.join(map(ascii, arguments))})"
