"""Android in the Wild, by its `action_matching.py`: typed text is ignored, and a swipe needs only the right axis."""

from collections.abc import Iterator, Sequence
from functools import partial

from data_prep.importers import aitw
from data_prep.importers.base import Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.geometry import Box
from data_prep.records.schema import Trajectory
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores, step_cases
from megatron_gui.evaluation.benchmarks.phones import as_touch, kind, taps_match

ADDED = 1.4
VERTICAL = ("up", "down")


def judge(truth: Action, boxes: Sequence[Box], answer: Action | None) -> Scores:
    answer = as_touch(answer)
    if not answer or (kind(answer), answer.status) != (kind(truth), truth.status):
        return {"accuracy": False, "type_match": False}
    if truth.type == "click" and truth.point and answer.point:
        return {"accuracy": taps_match(truth.point, answer.point, boxes, ADDED), "type_match": True}
    return {"accuracy": (truth.direction in VERTICAL) == (answer.direction in VERTICAL), "type_match": True}


def cases(item: Item, context: Context) -> Iterator[Case]:
    rows = item.load()
    if "img_filename" in rows[0]:
        subset, boxes = rows[0]["img_filename"].partition("/")[0], [row["annot_position"] for row in rows]
    else:
        rows = sorted(rows, key=lambda example: example["step_id"])
        subset, boxes = item.path.parent.name, [row.get("image/ui_annotations_positions", []) for row in rows]
    for record in aitw.convert(item, context):
        assert isinstance(record, Trajectory)
        record = record.model_copy(update={"id": f"{subset}/{record.id}"})
        yield from step_cases(
            record, context, lambda n, s: partial(judge, s.action, aitw.boxes(boxes[n])), {"subset": [subset]}
        )


BENCHMARK = Benchmark(
    aitw.IMPORTER._replace(skip=("*train*.json", "*val*.json")), cases, {"split": "test", "splits": ""}, "subset"
)
