"""AndroidControl, which names no scorer. These are the three protocols in use, and their scores are not comparable."""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from data_prep.importers import android_control
from data_prep.importers.base import Item
from data_prep.importers.context import Context
from data_prep.importers.protobuf import message_class
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point, Size, smallest_box_around
from data_prep.records.schema import Step, Trajectory
from megatron_gui.evaluation.benchmarks import cagui
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores, step_cases
from megatron_gui.evaluation.benchmarks.phones import TAP_RADIUS, as_touch, grown, kind

NEAREST_BOXES, NEAR = 5, 0.04
# The fields of android_env's accessibility forest that the rules read.
FOREST = (
    ("Rect", ((1, "left", "int32"), (2, "top", "int32"), (3, "right", "int32"), (4, "bottom", "int32"))),
    ("Node", ((2, "bounds", "Rect"), (4, "description", "bytes"), (7, "text", "bytes"))),
    ("Tree", ((1, "nodes", "Node[]"),)),
    ("Window", ((11, "tree", "Tree"),)),
    ("Forest", ((1, "windows", "Window[]"),)),
)


class Node(NamedTuple):
    box: Box
    label: str


def os_atlas(truth: Action, answer: Action | None) -> Scores:
    """Its token F1 sees only the first word of `[the text]`, bracket included."""
    answer = as_touch(answer)
    if not answer or kind(answer) != kind(truth):
        return {"accuracy": False, "type_match": False}
    if truth.point and answer.point:
        hit = math.dist(truth.point, answer.point) <= TAP_RADIUS
        return {"accuracy": hit, "type_match": True} | ({"grounding": hit} if truth.type == "click" else {})
    first_words = {f"[{action.text}]".lower().split()[0] for action in (truth, answer)}
    return {"accuracy": len(first_words) == 1 and truth.direction == answer.direction, "type_match": True}


def agentcpm(truth: Action, nodes: Sequence[Node], answer: Action | None) -> Scores:
    boxes = sorted((node.box for node in nodes), key=lambda box: math.dist(box.centre, truth.point or box.centre))

    def hits(point: Point, guess: Point) -> bool:
        return math.dist(point, guess) <= NEAR or any(
            grown(b, cagui.ADDED).contains(guess) for b in boxes[:NEAREST_BOXES]
        )

    return cagui.judge(truth, hits, answer)


def uground(truth: Action, nodes: Sequence[Node], answer: Action | None) -> Scores:
    answer = as_touch(answer)
    name = (truth.text or "").lower() if truth.type == "open_app" else "back" if truth.keys == ["back"] else None
    if name and answer and answer.type == "click" and answer.point:
        hit = any(node.box.contains(answer.point) and name in node.label for node in nodes)
        return {"accuracy": hit, "type_match": hit}
    if not answer or kind(answer) != kind(truth):
        return {"accuracy": False, "type_match": False}
    if truth.point and answer.point:
        box = smallest_box_around(truth.point, [node.box for node in nodes])
        return {"accuracy": bool(box and box.contains(answer.point)), "type_match": True}
    same_text = truth.type == "finish" or truth.text == answer.text
    return {
        "accuracy": same_text and (truth.direction, truth.status) == (answer.direction, answer.status),
        "type_match": True,
    }


def cases(item: Item, context: Context) -> Iterator[Case]:
    protocol, example = context.choice("protocol", "os_atlas", "agentcpm", "uground"), item.load()
    low = context.choice("level", "high", "low") == "low"

    def rule(number: int, step: Step) -> Callable[[Action | None], Scores] | None:
        if (protocol, step.action.type) in (("os_atlas", "finish"), ("agentcpm", "open_app")):
            return None
        if protocol == "os_atlas":
            return partial(os_atlas, step.action)
        nodes = _nodes(example["accessibility_trees"][number], android_control.size(example, number))
        return partial(agentcpm if protocol == "agentcpm" else uground, step.action, nodes)

    for record in android_control.convert(item, context):
        assert isinstance(record, Trajectory)
        if protocol == "agentcpm":  # Its converter turns a long press into a tap, so a right long press is wrong.
            record = record.model_copy(update={"steps": list(map(_without_long_press, record.steps))})
        yield from step_cases(record, context, rule, next_step=low)


def _without_long_press(step: Step) -> Step:
    tap = Action(type="click", point=step.action.point) if step.action.type == "long_press" else step.action
    return step.model_copy(update={"action": tap})


def _nodes(forest: bytes, size: Size) -> list[Node]:
    nodes = []
    for node in (node for window in message_class(FOREST).FromString(forest).windows for node in window.tree.nodes):
        edges = node.bounds.left, node.bounds.top, node.bounds.right, node.bounds.bottom
        label = b" ".join((node.text, node.description)).decode(errors="replace").lower()
        nodes.append(Node(Box(*(edge / side for edge, side in zip(edges, size * 2, strict=True))), label))
    return nodes


OPTIONS = {"protocol": "os_atlas", "level": "high", "split": "test", "splits": ""}
BENCHMARK = Benchmark(android_control.IMPORTER, cases, OPTIONS, episodes=True)
