"""CAGUI's grounding files: one element a line, its box written as `<x1, y1, x2, y2>` from 0 to 1."""

from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.episodes import screen
from data_prep.records.schema import Record

SOURCE = {"dataset": "CAGUI", "licence": "CC BY-NC 4.0"}


def convert(item: Item, context: Context) -> list[Record]:
    row = item.load()
    box = places.corners(row["rel_position"].strip("<> ").split(","))
    image = context.find(row["image"].removeprefix("grounding_eval/dataset/"), item.path, "grounding_eval/dataset")
    return screen(context, item.id, image, [(row["text"], box)], platform="android", source=SOURCE)


IMPORTER = Importer(("*.jsonl",), convert)
