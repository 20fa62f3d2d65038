"""Build records from a dataset's steps and elements, so that none is ever skipped silently."""

from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from data_prep.errors import InputError
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.calls import merge
from data_prep.records.geometry import Box
from data_prep.records.schema import MAX_STEPS, Element, Record, Screen, Step, Trajectory


class Gap(NamedTuple):
    """A step that the dataset lacks, or gives without what an action needs."""

    reason: str


def steps(image: str, actions: Iterable[Action], learned: bool = True, **fields: Any) -> list[Step | Gap]:
    """Of several actions on one screenshot only the first is learned: the screen before the others is unknown."""
    if not (merged := merge(actions)):
        return [Gap("it has no action")]
    first, later = merged[0], (Step(image=image, action=action, context_only=True) for action in merged[1:])
    return [Step(image=image, action=first, context_only=None if learned else True, **fields), *later]


def episode(context: Context, id: object, task: str, parts: Sequence[Step | Gap], **fields: Any) -> list[Record]:
    """The trajectory up to its first gap. Later steps have a false history, so they are kept for grounding only."""
    end = next((number for number, part in enumerate(parts) if isinstance(part, Gap)), len(parts))
    whole = [part for part in parts[:end] if isinstance(part, Step)]
    records: list[Record] = []
    if not all(step.context_only for step in whole):
        records.append(Trajectory(id=str(id), task=task, steps=whole, **fields))
    for number, part in enumerate(parts[end:], end):
        if isinstance(part, Gap):
            context.losses += [f"cut before step {number + 1} of {len(parts)}: {part.reason}"] * (number == end)
        elif part.action.point and (part.description or "").strip() and not part.context_only:
            element = Element(description=part.description, point=part.action.point, box=part.action.box)
            records.append(Screen(id=f"{id}/{number}", image=part.image, elements=[element], **fields))
    if not records and not context.losses:
        raise InputError("it has no step to learn from")
    return records


def within_limit(rows: Sequence[Any]) -> Sequence[Any]:
    """Before any image is looked for."""
    if len(rows) > MAX_STEPS:
        raise InputError(f"{len(rows):,} steps are more than the limit of {MAX_STEPS:,}")
    return rows


def screen(context: Context, id: object, image: str, labels: Iterable[tuple[str, Box]], **fields: Any) -> list[Record]:
    elements = []
    for number, (description, box) in enumerate(labels, 1):
        if not (description or "").strip() or not box.area:
            context.losses.append(f"element {number} has no {'area on the screen' if description else 'description'}")
        else:
            elements.append(Element(description=description, box=box))
    if not elements and not context.losses:
        raise InputError("it has no elements")
    return [Screen(id=str(id), image=image, elements=elements, **fields)] if elements else []
