"""AgentNetBench, by its `eval.py`: partial credit, over the pyautogui calls that an action stands for."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial
from statistics import fmean
from typing import Any, NamedTuple

from rapidfuzz.distance import Levenshtein

from data_prep.importers import agentnetbench
from data_prep.importers.base import Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.calls import split_keys
from data_prep.records.geometry import Box
from data_prep.records.schema import Trajectory
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores, step_cases

NEAR, DECAY, SIMILAR = 0.01 * math.sqrt(2), 120, 0.8
ENTER = ({"enter"}, {"return"})


class Call(NamedTuple):
    type: str
    value: Any = None
    boxes: Sequence[Box] = ()


def judge(options: Sequence[list[Call]], answer: Action | None) -> Scores:
    return {"accuracy": max(_score(truth, _calls(answer)) for truth in options) if answer else 0.0}


def read_calls(written: Sequence[dict[str, Any]]) -> list[Call]:
    calls: list[Call] = []
    for call in written:
        type, given = call["type"].lower().replace("_", ""), call.get("params") or {}
        if "keys" in given:
            keys = _keys([given["keys"]] if isinstance(given["keys"], str) else given["keys"])
            calls += [Call(type, keys)] * (not (calls and calls[-1].type == "write" and keys in ENTER))
        elif "position" in given and "scroll" not in type:
            boxes = [Box.clipped(*box["rel_bbox"]) for box in (call.get("metadata") or {}).get("bboxes", [])]
            calls.append(Call(type, (given["position"]["x"], given["position"]["y"]), boxes))
        else:
            calls.append(Call(type, given.get("text", given.get("status"))))
    return calls


def _calls(action: Action) -> list[Call]:
    first = [Call("click" if action.type == "type" else "moveto", action.point)] * bool(action.point)
    match action.type:
        case "finish":
            return [Call("terminate", action.status)]
        case "drag":
            return [*first, Call("dragto", action.end)]
        case "scroll":
            return [*first, Call("scroll" if action.direction in ("up", "down") else "hscroll")]
        case "type":
            return [*first, Call("write", action.text)]
        case "key" if action.keys:
            return [Call("press" if len(action.keys) == 1 else "hotkey", _keys(action.keys))]
    return [Call("moveto" if action.type == "move" else action.type.replace("_", ""), action.point)]


def _keys(keys: Sequence[str]) -> set[str]:
    return {"ctrl" if key.lower() == "cmd" else key.lower() for key in split_keys(keys)}


def _score(truth: list[Call], answer: list[Call]) -> float:
    if not truth or truth[0].type == "terminate":
        return float(answer[:1] == truth[:1])
    if answer[0].type not in (call.type for call in truth):
        return 0.0
    by_type = defaultdict(list)
    for place, call in enumerate(truth):
        paired = place < len(answer) and answer[place].type == call.type
        by_type[call.type].append(_credit(call, answer[place].value) if paired else 0.0)
    return fmean(map(fmean, by_type.values()))


def _credit(truth: Call, value: Any) -> float:
    if isinstance(truth.value, tuple):
        if any(box.contains(value) for box in truth.boxes):
            return 1.0
        return min(1.0, math.exp(-DECAY * (math.dist(truth.value, value) - NEAR)))
    if truth.type == "write":
        return min(1.0, Levenshtein.normalized_similarity(truth.value.lower().strip(), value.lower().strip()) / SIMILAR)
    return float(truth.value == value)


def cases(item: Item, context: Context) -> Iterator[Case]:
    rows = sorted(item.load()["steps"], key=lambda step: int(step["step_num"]))
    options = [
        list(map(read_calls, [row["ground_truth_actions"], *row.get("alternative_options", [])])) for row in rows
    ]
    for record in agentnetbench.convert(item, context):
        assert isinstance(record, Trajectory)
        # A row of several actions is one step that is asked, and then steps that are context only.
        asked = [number for number, step in enumerate(record.steps) if not step.context_only]
        rules = {number: partial(judge, option) for number, option in zip(asked, options, strict=True)}
        yield from step_cases(record, context, lambda number, _step, rules=rules: rules.get(number))  # type: ignore[misc]


BENCHMARK = Benchmark(agentnetbench.IMPORTER, cases)
