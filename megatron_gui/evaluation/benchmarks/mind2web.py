"""Mind2Web with screenshots, by SeeClick's script: steps without a box or an image are not asked."""

from collections.abc import Iterator
from functools import partial

from data_prep.importers import mind2web
from data_prep.importers.base import Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.geometry import Box
from data_prep.records.schema import Step, Trajectory
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores, step_cases


def judge(truth: Action, answer: Action | None) -> Scores:
    assert truth.box
    box = Box(*(round(edge, 3) for edge in truth.box))
    element = bool(answer and answer.point and box.contains(answer.point))
    wanted, given = _words(truth), _words(answer) if answer else set()
    f1 = 2 * len(wanted & given) / (len(wanted) + len(given))
    return {"accuracy": element and f1 == 1, "element_accuracy": element, "operation_f1": f1}


def cases(item: Item, context: Context) -> Iterator[Case]:
    task = item.load()
    if steps := [step for step in mind2web.read_steps(task, item, context) if isinstance(step, Step)]:
        record = Trajectory(id=task["annotation_id"], task=task["confirmed_task"], platform="web", steps=steps)
        split = item.path.stem.rpartition("test_")[2]
        yield from step_cases(record, context, lambda _number, step: partial(judge, step.action), {"split": [split]})


def _words(action: Action) -> set[str]:
    """A hover counts as a click. The operation cannot be mistaken for a typed word, which is in lower case."""
    return {"CLICK" if action.type == "move" else action.type.upper(), *(action.text or "").lower().split()}


BENCHMARK = Benchmark(mind2web.IMPORTER._replace(skip=("*train*.json",)), cases, average="episode", episodes=True)
