"""GUI-Net-1M (TongUI): one ShareGPT row a step, with up to two earlier steps, in coordinates from 0 to 1.

The rows name no trajectory. A row continues the one before it when its last earlier image is that row's own.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.importers.base import Importer, Item, rows
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, steps
from data_prep.records.schema import IMAGE_MARK, MAX_STEPS, Element, Record, Screen, Step
from data_prep.samples.dialects.tongui import TongUi

TASK = re.compile(r"^Task:(.*)", re.MULTILINE | re.DOTALL)
SOURCE = {"dataset": "GUI-Net-1M", "licence": "Apache-2.0"}
LONGEST_CHAIN = MAX_STEPS // 4  # A row may hold several actions.
Row = dict[str, Any]


def items(path: Path) -> Iterator[Item]:
    chain: list[Item] = []
    last = None
    for item in rows(path):
        images = []
        with suppress(ValueError, LookupError, TypeError):  # `convert` will say what is wrong.
            images = list(item.load()["images"])
        if chain and (images[-2:-1] != [last] or len(chain) == LONGEST_CHAIN):
            yield chain[0]._replace(load=partial(_load, chain))
            chain = []
        chain.append(item)
        last = images[-1] if images else None
    if chain:
        yield chain[0]._replace(load=partial(_load, chain))


def convert(item: Item, context: Context) -> list[Record]:
    chain: list[Row] = item.load()
    images = [context.find(row["images"][-1], item.path) for row in chain]
    prompt, reply = (message["content"] for message in chain[0]["messages"][:2])
    if reply.lstrip().startswith("["):
        return [Screen(id=item.id, image=images[0], elements=_elements(chain[0]), source=SOURCE)]
    opening, *earlier = prompt.split(IMAGE_MARK)
    if not (task := TASK.search(opening)):
        raise InputError("the prompt has no `Task:` line")
    parts = [part for said in earlier if said.strip() for part in _steps(said, images[0], learned=False)]
    for row, image in zip(chain, images, strict=True):
        parts += _steps(row["messages"][-1]["content"], image, learned=True)
    platform = "mobile" if "`TAP`" in opening else "desktop"
    source = SOURCE | {"episode": task[1].strip()}  # The task is the title of the video or article.
    return episode(context, item.id, task[1].strip(), parts, platform=platform, source=source)


def _steps(reply: str, image: str, learned: bool) -> list[Step | Gap]:
    thought, written = TongUi.split(reply)
    if re.search(r'"action": "(CALL_USER|ERROR)"', written):
        return [Gap("the labelling model gave up")]
    return steps(image, TongUi().actions(from_json(written)), learned, thought=thought or None)


def _elements(row: Row) -> list[Element]:
    texts = [message["content"] for message in row["messages"]]
    descriptions = [
        question.rpartition(IMAGE_MARK)[2].strip() or question.replace(IMAGE_MARK, "") for question in texts[::2]
    ]
    return [Element(description=d, point=places.point(a)) for d, a in zip(descriptions, texts[1::2], strict=True)]


def _load(chain: list[Item]) -> list[Row]:
    return [item.load() for item in chain]


IMPORTER = Importer(("*.json", "*.jsonl"), convert, items, skip=("dataset_info.json",))
