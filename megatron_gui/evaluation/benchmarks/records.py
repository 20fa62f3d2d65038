"""Your own held-out records: the same action, on the labelled box or near the point, with the same parameters."""

import math
from collections.abc import Iterator
from functools import partial

from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point
from data_prep.records.jsonl import record_files
from data_prep.records.paths import moved
from data_prep.records.schema import Screen, Trajectory, to_record
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores, step_cases
from megatron_gui.evaluation.policy import Question

NEAR = 0.02


def judge(truth: Action, answer: Action | None) -> Scores:
    if not answer or answer.type != truth.type:
        return {"accuracy": False, "type_match": False}
    same = all(getattr(truth, name) == getattr(answer, name) for name in ("direction", "keys", "status"))
    same &= (truth.text or "").strip(" ") == (answer.text or "").strip(" ")
    placed = truth.type == "scroll" or (
        _hits(truth.point, truth.box, answer.point) and _hits(truth.end, None, answer.end)
    )
    return {"accuracy": same and placed, "type_match": True}


def cases(item: Item, context: Context) -> Iterator[Case]:
    record = moved(to_record(item.load()), item.path.parent, context.out)
    groups = {"app": [record.app or "unknown"], "platform": [record.platform or "unknown"]}
    if isinstance(record, Trajectory):
        yield from step_cases(
            record, context, lambda _, s: None if s.context_only else partial(judge, s.action), groups
        )
    elif isinstance(record, Screen):
        for number, element in enumerate(record.elements):
            truth = Action(type="click", point=element.target, box=element.box)
            question = Question(element.description, context.out / record.image, (), record.platform, grounding=True)
            yield Case(f"{record.id}/{number}", question, truth, partial(judge, truth), groups, record.id)


def _hits(point: Point | None, box: Box | None, guess: Point | None) -> bool:
    return not point or bool(guess and (box.contains(guess) if box else math.dist(point, guess) <= NEAR))


IMPORTER = Importer((), lambda item, _: to_record(item.load()))
BENCHMARK = Benchmark(IMPORTER, cases, episodes=True, files=lambda path: record_files([path]))
