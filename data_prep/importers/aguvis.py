"""Aguvis (xlang-ai/aguvis): conversations whose answers are pyautogui code in coordinates from 0 to 1.

A stage 1 row labels elements of one screen. A stage 2 row is one step. Its episode is rebuilt from the instruction and
the image's name, and its place in it from the number of previous actions, so the rows may come in any order.
"""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.importers.base import Importer, Item, rows
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, steps, within_limit
from data_prep.importers.pyautogui import Interpreter, Unsayable
from data_prep.jobs.locations import read_range
from data_prep.records.jsonl import parse_json
from data_prep.records.schema import IMAGE_MARK, Element, Record, Screen, Step

STEP = re.compile(r"Instruction:(.*?)Previous actions:(.*)", re.DOTALL)
PROSE = re.compile(r"^(Observation|Thought|Action):", re.MULTILINE)
PHONES = ("android", "aitw", "amex", "coat", "odyssey", "rico", "widget", "refexp")  # In the names of its files.
Row = dict[str, Any]


def items(path: Path) -> Iterator[Item]:
    """Only each step's place in the file is held."""
    episodes: dict[tuple[str, str], list[tuple[int, Item]]] = {}
    for item in rows(path):
        place = key = None
        with suppress(ValueError, LookupError, TypeError, AttributeError):  # `convert` will say what is wrong.
            place = _place(row := item.load())
            key = place and (place[0], re.sub(r"[-_]?[^-_]*$", "", Path(_image(row)).stem))
        if not place or not key:
            yield item._replace(load=partial(_as_list, item))
        else:
            episodes.setdefault(key, []).append((place[1], item._replace(load=list)))
    for found in episodes.values():
        # Where two rows claim one place, the name does not tell the episodes apart, and each row stands alone.
        is_one = max(Counter(number for number, _ in found).values()) == 1
        for group in [sorted(found, key=lambda step: step[0])] if is_one else [[step] for step in found]:
            yield group[0][1]._replace(load=partial(_load, path, [(item.offset, item.size) for _, item in group]))


def convert(item: Item, context: Context) -> list[Record]:
    found: list[Row] = item.load()
    platform = "mobile" if any(word in item.path.name.lower() for word in PHONES) else None
    fields: Row = {"platform": platform, "source": {"dataset": f"Aguvis {item.path.stem}", "episode": item.id}}
    if not (first := _place(found[0])):
        return [Screen(id=item.id, image=_find(found[0], item, context), elements=_elements(found[0]), **fields)]
    parts, interpreter = list[Step | Gap](), Interpreter()
    for number, row in enumerate(found):
        if (_place(row) or first)[1] != number:
            parts.append(Gap("the file lacks that step"))
        *prose, code = _turns(row, "gpt")
        _, *pieces = PROSE.split("\n".join(prose))
        said = {name: text.strip() for name, text in zip(pieces[::2], pieces[1::2], strict=True)}
        try:
            image, actions = _find(row, item, context), interpreter.actions(code)
            parts += steps(image, actions, description=said.get("Action"), thought=said.get("Thought"))
        except Unsayable as error:
            parts.append(Gap(str(error)))
    return episode(context, item.id, first[0], parts, **fields)


def _elements(row: Row) -> list[Element]:
    elements = []
    for question, code in zip(_turns(row, "human"), _turns(row, "gpt"), strict=True):
        if not (points := [action.point for action in Interpreter().actions(code) if action.point]):
            raise InputError(f"{code!r} points at nothing")
        elements.append(Element(description=question.replace(IMAGE_MARK, "").strip(), point=points[0]))
    return elements


def _place(row: Row) -> tuple[str, int] | None:
    """A step's instruction, and how many steps came before it."""
    match = STEP.search(_turns(row, "human")[0])
    return (match[1].strip(), len(re.findall(r"^\s*Step \d+:", match[2], re.MULTILINE))) if match else None


def _turns(row: Row, speaker: str) -> list[str]:
    return [turn["value"] for turn in row["conversations"] if turn["from"] == speaker]


def _image(row: Row) -> str:
    return row["image"] if isinstance(row["image"], str) else row["image"][-1]


def _find(row: Row, item: Item, context: Context) -> str:
    folder = re.sub(r"-l\d$", "", item.path.stem)
    return context.find(_image(row), item.path, f"{folder}/images", folder)


def _as_list(item: Item) -> list[Row]:
    return [item.load()]


def _load(path: Path, spans: list[tuple[int, int]]) -> list[Row]:
    return [parse_json(read_range(path, *span)) for span in within_limit(spans)]


IMPORTER = Importer(("*.json", "*.jsonl"), convert, items)
