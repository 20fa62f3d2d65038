"""`eval miniwob`: live episodes in Chromium. One is a success if its reward, before the discount for time, is 1."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing
from itertools import groupby

from data_prep.errors import InputError
from megatron_gui.evaluation.agent import Agent
from megatron_gui.evaluation.live.browser import Task
from megatron_gui.evaluation.policy import Policy
from megatron_gui.evaluation.predictions import Prediction
from megatron_gui.evaluation.results import Scored

TASKS = ("click-test-2", "click-dialog", "click-tab", "focus-text-2", "click-button-sequence")
OPTIONS = {"tasks": ",".join(TASKS), "episodes": "50", "steps": "10", "seed": "1000000"}


def episodes(options: Mapping[str, str]) -> list[str]:
    if odd := next((name for name in ("episodes", "steps", "seed") if not options[name].isdecimal()), None):
        raise InputError(f"--set {odd} takes a whole number, not {options[odd]!r}")
    seeds = range(int(options["seed"]), int(options["seed"]) + max(1, int(options["episodes"])))
    return [f"{task}/{seed}" for task in dict.fromkeys(options["tasks"].replace(",", " ").split()) for seed in seeds]


def play(policy: Policy, ids: Sequence[str], options: Mapping[str, str]) -> Iterator[tuple[str, Prediction]]:
    agent = Agent(policy, "web")
    for name, some in groupby(ids, lambda id: id.partition("/")[0]):
        with closing(Task(name)) as task:
            for id in some:
                yield id, _episode(agent, task, int(id.partition("/")[2]), int(options["steps"]))


def scored(options: Mapping[str, str], saved: Mapping[str, Prediction]) -> list[Scored]:
    won = {id for id, prediction in saved.items() if prediction.reward == 1}
    return [Scored(id, {"accuracy": id in won}, 1, id, {"task": [id.partition("/")[0]]}) for id in episodes(options)]


def _episode(agent: Agent, task: Task, seed: int, steps: int) -> Prediction:
    """It ends at an unparsable reply, since the same screen and history would bring the same reply again."""
    agent.reset()
    words, replies, action, reward = task.reset(seed), list[str](), None, None
    while reward is None and len(replies) < steps:
        reply, action, _, _ = agent.act(words, task.screenshot())
        replies.append(reply)
        reward = task.step(action) if action and action.type != "finish" else 0.0
    return Prediction(action, "\n".join(replies), reward or 0.0)
