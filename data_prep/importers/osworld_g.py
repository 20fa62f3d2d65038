"""OSWorld-G: boxes as x, y, width, height, or polygons, in pixels. A refusal has no target, and is passed over."""

import numpy as np
from PIL import Image, ImageDraw

from data_prep.importers import places
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.records.geometry import Point, Size
from data_prep.records.schema import Element, Record, Screen

GRID = 256


def convert(item: Item, context: Context) -> list[Record]:
    row = item.load()
    size, shape = Size(*row["image_size"]), row["box_coordinates"]
    if row["box_type"] == "refusal":
        return []
    if row["box_type"] == "polygon":
        element = Element(description=row["instruction"], point=deepest(shape, size))
    else:
        element = Element(description=row["instruction"], box=places.corner_and_size(shape, size))
    image = context.find(row["image_path"], item.path)
    return [Screen(id=row["id"], image=image, elements=[element], platform="linux", source={"dataset": "OSWorld-G"})]


def deepest(shape: list[float], size: Size) -> Point:
    """The point deepest inside the polygon. The centre of a bent one may lie outside it."""
    corners = [places.point(pair, size) for pair in zip(shape[::2], shape[1::2], strict=True)]
    low, extent = np.min(corners, 0), np.ptp(corners, 0).clip(min=1e-9)
    mask = Image.new("1", (GRID + 1, GRID + 1))
    ImageDraw.Draw(mask).polygon([tuple(corner) for corner in (corners - low) / extent * GRID], fill=1)
    filled = np.asarray(mask)
    while (core := _shrunk(filled)).any():
        filled = core
    found = np.argwhere(filled)
    return Point(*(low + found[len(found) // 2][::-1] / GRID * extent).tolist())


def _shrunk(mask: np.ndarray) -> np.ndarray:
    around = np.pad(mask, 1)
    return mask & around[:-2, 1:-1] & around[2:, 1:-1] & around[1:-1, :-2] & around[1:-1, 2:]


IMPORTER = Importer(("*.json",), convert, skip=("classification_result.json",))
