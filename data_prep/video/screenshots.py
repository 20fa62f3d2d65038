"""Frames stored as screenshots, named by their time in the video."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from PIL import Image

from data_prep.jobs.atomic import replacing

if TYPE_CHECKING:
    from data_prep.video.reader import Video


def save_screenshots(video: "Video", times: Sequence[float], out: Path, folder: str) -> list[str]:
    """Write the frames into `out / folder`, each once, and return their paths as a record in `out` gives them."""
    numbers = [video.number_at(time) for time in times]
    frames = video.decode(sorted(set(numbers)))
    names = {number: save_screenshot(video.image(frame), video.times[number], out, folder) for number, frame in frames}
    return [names[number] for number in numbers]


def save_screenshot(image: Image.Image, seconds: float, out: Path, folder: str) -> str:
    name = f"{folder}/{round(seconds * 1000):08d}ms.jpg"
    with replacing(out / name) as scratch:
        image.save(scratch, "JPEG", quality=92, subsampling=0)  # Full colour keeps small coloured text legible.
    return name
