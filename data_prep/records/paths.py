"""Image paths as a record must give them: relative to its file's folder."""

import os
from functools import lru_cache
from pathlib import Path

from data_prep.records.schema import Record, Screen, Trajectory


def relative(image: Path, folder: Path) -> str:
    """A link to the image keeps its name; links to folders are followed, or `..` would lead elsewhere."""
    return f"{_between(image.parent.absolute(), folder.absolute())}{image.name}"


def moved(record: Record, old: Path, new: Path) -> Record:
    """The record as it must read in a file of the folder `new`."""
    images = [relative(old / image, new) for image in record.images]
    if isinstance(record, Trajectory):
        steps = [step.model_copy(update={"image": image}) for step, image in zip(record.steps, images, strict=True)]
        return record.model_copy(update={"steps": steps})
    return record.model_copy(update={"image": images[0]} if isinstance(record, Screen) else {"images": images})


@lru_cache(maxsize=256)
def _between(target: Path, start: Path) -> str:
    way = Path(os.path.relpath(target.resolve(), start.resolve())).as_posix()
    return "" if way == "." else f"{way}/"
