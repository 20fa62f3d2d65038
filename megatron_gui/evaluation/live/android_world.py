"""The agent for AndroidWorld's runner. Import this in an environment that has `android_world`."""

from typing import Any

from android_world.agents.base_agent import AgentInteractionResult, EnvironmentInteractingAgent
from android_world.env.json_action import JSONAction

from data_prep.records.calls import swipe
from megatron_gui.evaluation.agent import Agent, Decision

TAPS = {"click": "click", "double_click": "double_tap", "long_press": "long_press"}
BUTTONS = {"home": "navigate_home", "back": "navigate_back", "enter": "keyboard_enter"}


class AndroidWorldAgent(EnvironmentInteractingAgent):
    def __init__(self, env: Any, agent: Agent, name: str = "megatron-gui") -> None:
        super().__init__(env, name)
        self.agent, agent.platform = agent, "android"

    def reset(self, go_home: bool = False) -> None:
        super().reset(go_home)
        self.agent.reset()

    def step(self, goal: str) -> Any:
        decision = self.agent.act(goal, self.get_post_transition_state().pixels, self.env.logical_screen_size)
        actions = _actions(decision)
        for fields in actions:
            self.env.execute_action(JSONAction(**fields))
        done = bool(decision.action and decision.action.type in ("finish", "answer"))
        return AgentInteractionResult(done, {"reply": decision.reply, "actions": actions})


def _actions(decision: Decision) -> list[dict[str, Any]]:
    if (action := decision.action) is None:
        return []
    place = dict(zip("xy", decision.point or (), strict=False))
    match action.type:
        case type if type in TAPS:
            return [{"action_type": TAPS[type], **place}]
        case "type":  # AndroidWorld always presses Enter afterwards.
            return [{"action_type": "input_text", "text": f"{action.text}".removesuffix("\n"), **place}]
        case "scroll" | "drag":  # Its swipe takes no points, and names its directions unevenly; its scroll does not.
            direction = swipe(action.point, action.end).direction if action.point and action.end else action.direction
            return [{"action_type": "scroll", "direction": direction}]
        case "key" if action.keys and len(action.keys) == 1 and action.keys[0] in BUTTONS:
            return [{"action_type": BUTTONS[action.keys[0]]}]
        case "open_app":
            return [{"action_type": "open_app", "app_name": action.text}]
        case "finish" | "answer":
            status = {
                "action_type": "status",
                "goal_status": "infeasible" if action.status == "failure" else "complete",
            }
            return [*[{"action_type": "answer", "text": action.text}] * bool(action.text), status]
    return [{"action_type": "wait"}]
