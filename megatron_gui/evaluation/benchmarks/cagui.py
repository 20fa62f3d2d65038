"""CAGUI's agent set, by AgentCPM-GUI's evaluator: any way of stopping matches any other."""

import json
from collections.abc import Callable, Iterator
from functools import partial

from data_prep.importers import aitw, aitz
from data_prep.importers.base import Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.calls import swipe
from data_prep.records.geometry import Point
from data_prep.records.schema import Step, Trajectory
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores, step_cases
from megatron_gui.evaluation.benchmarks.phones import taps_match, texts_overlap

ADDED = 0.2


def judge(truth: Action, hits: Callable[[Point, Point], bool], answer: Action | None) -> Scores:
    if answer and answer.point and answer.end:
        answer = swipe(answer.point, answer.end)
    if not answer or _class(answer) != _class(truth):
        return {"accuracy": False, "type_match": False}
    if truth.type in ("click", "long_press") and truth.point and answer.point:
        exact = hits(truth.point, answer.point)
    elif truth.type == "type":
        exact = texts_overlap(truth, answer)
    else:
        exact = (truth.direction, truth.keys) == (answer.direction, answer.keys)
    return {"accuracy": exact, "type_match": True}


def cases(item: Item, context: Context) -> Iterator[Case]:
    rows, record = sorted(item.load(), key=lambda row: int(row["step_id"])), aitz.CAGUI.convert(item, context)
    assert isinstance(record, Trajectory)

    def rule(number: int, step: Step) -> Callable[[Action | None], Scores]:
        boxes = aitw.boxes([edge for box in json.loads(rows[number]["ui_positions"]) for edge in box])
        return partial(judge, step.action, partial(taps_match, boxes=boxes, added=ADDED))

    return step_cases(record, context, rule)


def _class(action: Action) -> str:
    return "stop" if action.type in ("finish", "wait") else action.type


BENCHMARK = Benchmark(aitz.CAGUI, cases, episodes=True)
