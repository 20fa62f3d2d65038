"""OS-Atlas's and SeeClick's grounding files: an image with `elements`, or with one element, in boxes from 0 to 1."""

from functools import partial

from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.episodes import screen
from data_prep.records.schema import Record

# By a word in the file's name.
PLATFORMS = {"windows": "windows", "linux": "linux", "macos": "macos", "web": "web"}
PLATFORMS |= dict.fromkeys(("rico", "widget", "amex", "uibert", "aw_mobile", "android"), "mobile")


def convert(dataset: str, item: Item, context: Context) -> list[Record]:
    row = item.load()
    labels = [(element["instruction"], places.corners(element["bbox"])) for element in row.get("elements", [row])]
    image = context.find(row["img_filename"], item.path, f"{item.path.stem}_imgs", "combined", "screenshots")
    platform = next((name for word, name in PLATFORMS.items() if word in item.path.stem.lower()), None)
    return screen(context, item.id, image, labels, platform=platform, source={"dataset": f"{dataset} {item.path.stem}"})


OS_ATLAS = Importer(("*.json", "*.jsonl"), partial(convert, "OS-Atlas"))
SEECLICK = Importer(("*.json", "*.jsonl"), partial(convert, "SeeClick"), skip=("screen_captioning.json", "llava*"))
