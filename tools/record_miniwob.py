"""Record the demo's episodes from MiniWoB++'s click-test in Chromium.

    python -m tools.record_miniwob megatron_gui/demo/click-test.zip

Needs the `browser` extra, and `chromium` and `chromedriver` on PATH. A script clicks the
button's middle, and an episode is kept only if the page rewards that click.
"""

import argparse
import io
import os
import shutil
import zipfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from data_prep.records.actions import Action
from data_prep.records.geometry import Box
from data_prep.records.jsonl import to_line
from data_prep.records.schema import Step, Trajectory

SOURCE = {"dataset": "MiniWoB++ click-test", "licence": "MIT"}


def open_task() -> Any:
    os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
    for variable, program in (("MINIWOB_CHROME_BINARY", "chromium"), ("MINIWOB_CHROMEDRIVER", "chromedriver")):
        if not os.environ.setdefault(variable, shutil.which(program) or ""):
            raise SystemExit(f"{program} is not on PATH; install it or set {variable}")
    import gymnasium
    import miniwob

    gymnasium.register_envs(miniwob)
    return gymnasium.make("miniwob/click-test-v1")


def episodes(env: Any) -> Iterator[tuple[Trajectory, bytes]]:
    """No two have the same button, so a held-out screen was never trained on."""
    seen = set()
    for seed in range(10**6):
        page, _ = env.reset(seed=seed)
        height, width, _ = page["screenshot"].shape
        (button,) = (element for element in page["dom_elements"] if element["tag"] == "button")
        left, top, across, down = (button[key].item() for key in ("left", "top", "width", "height"))
        box = Box.clipped(left / width, top / height, across / width, down / height)
        click = env.unwrapped.create_action("CLICK_COORDS", coords=np.array(box.centre, np.float32) * (width, height))
        if box in seen or env.step(click)[1] <= 0:
            continue
        seen.add(box)
        encoded = io.BytesIO()
        Image.fromarray(page["screenshot"]).quantize(64).save(encoded, "PNG", optimize=True)
        step = Step(image=f"images/{seed}.png", action=Action(type="click", point=box.centre, box=box))
        record = Trajectory(id=str(seed), task=page["utterance"], platform="web", steps=[step], source=SOURCE)
        yield record, encoded.getvalue()


def record(path: Path, train: int, test: int) -> None:
    with open_task() as env, zipfile.ZipFile(path, "w") as archive:
        stream = episodes(env)
        for split, count in (("train", train), ("test", test)):
            lines = []
            for trajectory, image in (next(stream) for _ in range(count)):
                archive.writestr(zipfile.ZipInfo(trajectory.steps[0].image), image)
                lines.append(to_line(trajectory))
            archive.writestr(zipfile.ZipInfo(f"{split}.jsonl"), "".join(lines), zipfile.ZIP_DEFLATED)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("path", type=Path)
    parser.add_argument("--train", type=int, default=1500)
    parser.add_argument("--test", type=int, default=200)
    record(**vars(parser.parse_args()))
