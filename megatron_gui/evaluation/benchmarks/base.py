"""What a benchmark is: cases read from its own files, each with the rule that judges an answer."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from types import MappingProxyType
from typing import Literal, NamedTuple

from data_prep.errors import InputError
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.schema import Step, Trajectory
from megatron_gui.evaluation.policy import Done, Question

Images = Literal["needed", "if there", "unused"]
Scores = dict[str, float]  # `accuracy` is the benchmark's own. Another may be left out where it does not apply.


@dataclass(slots=True)
class Case:
    id: str
    question: Question
    truth: Action  # An answer that earns full marks.
    judge: Callable[[Action | None], Scores]  # None stands for a missing or unparsable answer.
    groups: Mapping[str, Sequence[str]] = field(default_factory=dict)  # For the breakdown.
    episode: str | None = None  # Cases of one episode are not independent.


class Benchmark(NamedTuple):
    importer: Importer  # For its files and items.
    cases: Callable[[Item, Context], Iterable[Case]]
    options: Mapping[str, str] = MappingProxyType({})
    average: str | None = None  # Take means within this group, or within each `episode`, and then their mean.
    episodes: bool = False  # Also report whole episodes.
    files: Callable[[Path], list[Path]] | None = None  # If not those that the importer finds.


@dataclass
class Reader(Context):
    """When saved predictions are scored, an image is needed only where a rule needs its size."""

    images: Images = "needed"

    def find(self, name: str, labels: Path, *subfolders: str) -> str:
        try:
            return name if self.images == "unused" else super().find(name, labels, *subfolders)
        except InputError:
            if self.images == "needed":
                raise
            return name

    def store(self, content: bytes) -> str:
        return super().store(content) if self.images == "needed" else "unstored"


def step_cases(
    record: Trajectory,
    context: Context,
    rule: Callable[[int, Step], Callable[[Action | None], Scores] | None],
    groups: Mapping[str, Sequence[str]] = MappingProxyType({}),
    next_step: bool = False,
) -> Iterator[Case]:
    """Each step that has a rule is asked with the true actions before it, and with `next_step` its own instruction."""
    past = [Done(step.action, context.out / step.image) for step in record.steps]
    for number, step in enumerate(record.steps):
        if judge := rule(number, step):
            text = f"{record.task}\nNext step: {step.description}" if next_step and step.description else record.task
            question = Question(text, context.out / step.image, past[:number], record.platform)
            parts = {**groups, "action": [step.action.type]}
            yield Case(f"{record.id}/{number}", question, step.action, judge, parts, record.id)


def weights(cases: Sequence[Case], average: str | None) -> list[float]:
    keys = [case.episode if average == "episode" else average and case.groups[average][0] for case in cases]
    sizes = Counter(keys)
    return [1 / sizes[key] for key in keys]
