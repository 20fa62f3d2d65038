"""Frames stored as screenshots, named by their time in the video."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.jobs.atomic import replacing

if TYPE_CHECKING:
    from data_prep.mining.video.reader import Video


def save_screenshots(video: "Video", times: Sequence[float], out: Path, folder: str) -> list[str]:
    """Write the frames into `out / folder`, each once, and return their paths as a record in `out` gives them."""
    numbers = [video.number_at(time) for time in times]
    names = {number: f"{folder}/{round(video.times[number] * 1000):08d}ms.jpg" for number in numbers}
    for number, frame in video.decode(sorted(names)):
        with replacing(out / names[number]) as scratch:
            # Full colour resolution keeps small coloured text legible.
            video.image(frame).save(scratch, "JPEG", quality=92, subsampling=0)
    return [names[number] for number in numbers]
