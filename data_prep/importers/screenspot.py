"""ScreenSpot, its second version and ScreenSpot-Pro, in pixels. Rows with `ui_type` give corners, the others a size."""

from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.records.geometry import Size
from data_prep.records.schema import Element, Screen


def convert(item: Item, context: Context) -> Screen:
    row = item.load()
    name = row.get("img_url") or row["img_filename"]  # ShowUI's copy renames two keys.
    image = context.find(name, item.path, "screenspot_imgs", "screenspotv2_image")
    size = Size(*row["img_size"]) if "img_size" in row else context.size(image)
    box = (places.corners if "ui_type" in row else places.corner_and_size)(row["bbox"], size)
    return Screen(
        id=row.get("id", item.id),
        image=image,
        elements=[Element(description=row.get("task") or row["instruction"], box=box)],
        platform=row.get("platform") or _platform(row.get("data_source")),
        app=row.get("application"),
        source={"dataset": "ScreenSpot-Pro" if "group" in row else "ScreenSpot"},
    )


def _platform(data_source: str | None) -> str | None:
    return "web" if data_source in ("gitlab", "shop", "forum", "tool") else data_source


IMPORTER = Importer(("*.json", "*.jsonl"), convert)
