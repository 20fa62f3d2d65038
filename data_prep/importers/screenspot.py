"""ScreenSpot, its second version and ScreenSpot-Pro, in pixels. Rows with `ui_type` give corners, the others a size."""

from typing import Any

from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.records.geometry import Size
from data_prep.records.schema import Element, Screen


def convert(item: Item, context: Context) -> Screen:
    row = item.load()
    image, text, edges, size = read(row, item, context)
    return Screen(
        id=row.get("id", item.id),
        image=image,
        elements=[Element(description=text, box=places.corners(edges, size))],
        platform=platform(row),
        app=row.get("application"),
        source={"dataset": "ScreenSpot-Pro" if "group" in row else "ScreenSpot"},
    )


def read(row: dict[str, Any], item: Item, context: Context) -> tuple[str, str, list[float], Size]:
    """The image, the description, the box's corners in pixels, and the size. ShowUI's copy renames two keys."""
    where = row.get("img_url") or row["img_filename"], item.path, "screenspot_imgs", "screenspotv2_image"
    image, size = (context.find(*where), Size(*row["img_size"])) if "img_size" in row else context.measure(*where)
    x, y, a, b = places.numbers(row["bbox"])
    places.refuse_fractions([x, y, a, b], size)
    edges = [x, y, a, b] if "ui_type" in row else [x, y, x + a, y + b]
    return image, row.get("task") or row["instruction"], edges, size


def platform(row: dict[str, Any]) -> str | None:
    source = row.get("data_source")
    return row.get("platform") or ("web" if source in ("gitlab", "shop", "forum", "tool") else source)


IMPORTER = Importer(("*.json", "*.jsonl"), convert)
