"""ScreenSpot, its second version, ScreenSpot-Pro and OSWorld-G: is the point on the element?"""

from collections.abc import Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from data_prep.importers import osworld_g, places, screenspot
from data_prep.importers.base import Item
from data_prep.importers.context import Context
from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Size
from data_prep.records.jsonl import read_json
from megatron_gui.evaluation.benchmarks.base import Benchmark, Case, Scores
from megatron_gui.evaluation.policy import Question

REFUSAL = Action(type="wait")


def in_box(box: Box, answer: Action | None) -> Scores:
    return {"accuracy": bool(answer and answer.point and box.contains(answer.point))}


def in_polygon(corners: Sequence[float], size: Size, answer: Action | None) -> Scores:
    """An even-odd ray to the right with strict comparisons, as the official scorer's: an edge is not always inside."""
    if not (answer and answer.point):
        return {"accuracy": False}
    x, y, points = (
        answer.point.x * size.width,
        answer.point.y * size.height,
        list(zip(corners[::2], corners[1::2], strict=True)),
    )
    edges = zip(points, [*points[1:], points[0]], strict=True)
    crossings = sum((ay > y) != (by > y) and x < (bx - ax) * (y - ay) / (by - ay) + ax for (ax, ay), (bx, by) in edges)
    return {"accuracy": crossings % 2}


def refuses(answer: Action | None) -> Scores:
    return {"accuracy": bool(answer and (answer.type == "wait" or answer.status == "failure"))}


def screenspot_cases(item: Item, context: Context) -> Iterator[Case]:
    row = item.load()
    image, text, edges, size = screenspot.read(row, item, context)
    box = Box(*(edge / side for edge, side in zip(edges, size * 2, strict=True)))  # As it is, even if it is degenerate.
    kind = row.get("ui_type") or row.get("data_type", "unknown")
    name = "group" if "group" in row else "platform"
    part = row.get("group") or next((p for p in ("mobile", "desktop", "web") if p in item.path.stem.lower()), "unknown")
    groups = {name: [part], "type": [kind], f"{name} and type": [f"{part} {kind}"]}
    groups |= {"application": [row["application"]]} if "application" in row else {}
    question = Question(text, context.out / image, (), screenspot.platform(row), grounding=True)
    yield Case(str(row.get("id", item.id)), question, _click(box), partial(in_box, box), groups)


def osworld_g_cases(item: Item, context: Context) -> Iterator[Case]:
    row = item.load()
    size, shape = Size(*row["image_size"]), places.numbers(row["box_coordinates"])
    if row["box_type"] == "refusal":
        truth, judge = REFUSAL, partial(refuses)
    elif row["box_type"] == "polygon":
        truth, judge = Action(type="click", point=osworld_g.deepest(shape, size)), partial(in_polygon, shape, size)
    else:
        x, y, width, height = shape
        box = Box(x / size.width, y / size.height, (x + width) / size.width, (y + height) / size.height)
        truth, judge = _click(box), partial(in_box, box)
    groups = {"box_type": [row["box_type"]], "category": _categories(item.path.parent).get(row["id"], [])}
    image = context.out / context.find(row["image_path"], item.path)
    yield Case(row["id"], Question(row["instruction"], image, (), "linux", grounding=True), truth, judge, groups)


def _click(box: Box) -> Action:
    left, top, right, bottom = *map(min, box[:2], box[2:]), *map(max, box[:2], box[2:])
    shown = Box.clipped(left, top, right - left, bottom - top)
    return Action(type="click", point=shown.centre, box=shown)


@cache
def _categories(folder: Path) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {}
    if (path := folder / "classification_result.json").exists():
        for category, rows in read_json(path)["classified"].items():
            for row in rows:
                found.setdefault(row["id"], []).append(category)
    return found


SCREENSPOT = Benchmark(screenspot.IMPORTER._replace(skip=("*_v2.json",)), screenspot_cases)
SCREENSPOT_V2 = Benchmark(screenspot.IMPORTER._replace(patterns=("*v2*.json",)), screenspot_cases)
SCREENSPOT_PRO = Benchmark(screenspot.IMPORTER._replace(patterns=("*.json",)), screenspot_cases)
OSWORLD_G = Benchmark(osworld_g.IMPORTER._replace(patterns=("osworld-g.json",)), osworld_g_cases)
