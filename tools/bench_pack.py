"""Time `pack` beside other trainers' preprocessing and a plain read of its files.

    python tools/bench_pack.py SCREENSHOTS [--swift PYTHON] [--llamafactory PYTHON]

SCREENSHOTS is a folder of real screenshots; distinct 1080p images are made from them. Each peer needs an environment of
its own. Our time is the whole command's, with start-up; a peer's is its preprocessing alone, after imports and loading.
"""

import argparse
import hashlib
import json
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from itertools import cycle
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

from PIL import ImageDraw

from data_prep.jobs.pool import available_cores
from data_prep.records.geometry import Size
from data_prep.records.images import read_pixels
from data_prep.records.jsonl import read_lines
from data_prep.shards.unpack import unpack
from tools.commands import measure
from tools.workloads import Workload

FULL_HD = Size(1920, 1080)


class RealScreens(Workload):
    def __init__(self, folder: Path, screenshots: Path, extension: str) -> None:
        super().__init__(folder, 5, [FULL_HD], extension)
        self._screens = cycle([read_pixels(path).resize(FULL_HD) for path in sorted(screenshots.rglob("*.png"))])

    def screenshot(self, size: Size) -> str:
        self.count += 1
        ImageDraw.Draw(image := next(self._screens).copy()).text((9, 9), str(self.count), "red")
        image.save(self.folder / (name := f"images/{self.count}.{self.extension}"), compress_level=3, quality=90)
        return name


def beside_peers(folder: Path, model: Path, extension: str, options: argparse.Namespace) -> None:
    work = RealScreens(folder, options.screenshots, extension)
    records = work.write(work.trajectory(5) for _ in range(options.images // 5))
    seconds = {"pack": measure("pack", records, "--out", folder / "shards", "--model", model).seconds}
    start = time.perf_counter()
    with ThreadPoolExecutor(available_cores()) as pool:
        list(pool.map(lambda path: hashlib.sha256(path.read_bytes()).digest(), (folder / "images").iterdir()))
    seconds["read and hash"] = time.perf_counter() - start

    samples = unpack(folder / "shards", unpacked := folder / "unpacked")
    rows = (line.json() for line in read_lines(unpacked / "samples.jsonl"))
    chats = [{"messages": row["messages"], "images": [str(unpacked / name) for name in row["images"]]} for row in rows]
    (unpacked / "data.json").write_text(json.dumps(chats))
    for peer in ("swift", "llamafactory"):
        if python := getattr(options, peer):
            script = [python, Path(__file__).with_name("preprocess_with_peer.py"), peer, model, unpacked]
            output = subprocess.run(script, check=True, stdout=subprocess.PIPE, text=True).stdout
            done, seconds[peer] = json.loads(output.splitlines()[-1])
            if done != samples:
                sys.exit(f"{peer} kept {done} of {samples} samples")
    print(f"{extension}: {samples} samples over {work.count} screenshots")
    for name, taken in seconds.items():
        print(f"  {name:<14} {taken:6.1f} s, {samples / taken:7.1f} samples/s, {taken / seconds['pack']:5.2f}x pack")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("screenshots", type=Path)
    parser.add_argument("--images", type=int, default=690)
    parser.add_argument("--swift", metavar="PYTHON")
    parser.add_argument("--llamafactory", metavar="PYTHON")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure("init", tiny := Path(scratch, "model"), "--preset", "tiny")
        for kind in ("png", "jpg"):
            beside_peers(Path(scratch, kind), tiny, kind, arguments)
