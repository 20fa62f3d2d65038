"""Time and peak memory of every command, from its start to its exit, on inputs of several sizes.

    python -m tools.bench_commands --recording FOLDER [--groups data models scores mining] [--scales 0.01 10]

Scale 1 is the usual size: 20,000 records, 100 steps, 10,000 predictions, 100 videos to label. FOLDER is a recording by
tools/record.py, played as many times as the scale. Models that mining asks are a loopback server that answers at once.
`search` and `channels` are left out, since their time is that of a video site. The demo is timed by running it.
"""

import argparse
import json
import random
import shutil
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import chdir
from pathlib import Path
from urllib.request import urlopen

from PIL import Image

from data_prep.records.geometry import Size
from data_prep.records.jsonl import read_json, read_lines
from tools.commands import EXECUTABLE, Cost, measure, peak_mib
from tools.workloads import Workload

Rows = Iterator[tuple[str, str, Cost]]  # A command, its input, and what it took.


def timed(size: str, *commands: str) -> Rows:
    for command in commands:
        yield command, size, measure(*command.split())


class SmallScreens(Workload):
    def screenshot(self, size: Size) -> str:
        self.count += 1
        Image.new("RGB", size, self.count).save(self.folder / (name := f"images/{self.count}.png"))
        return name


def write_records(name: str, count: int) -> None:
    work = SmallScreens(Path(name), 5, [Size(224, 140)])
    work.write(work.trajectory(3) if number % 10 == 0 else work.screen(2) for number in range(count))


def first_page(path: str, tab: str) -> Cost:
    start = time.perf_counter()
    with subprocess.Popen([*EXECUTABLE, "view", path], stdout=subprocess.PIPE, text=True) as viewer:
        assert viewer.stdout
        url = viewer.stdout.readline().split()[1]
        for page in ("", "tabs", f"{tab}/0", f"{tab}/0/0"):
            urlopen(url + page).read()
        cost = Cost(time.perf_counter() - start, peak_mib(viewer.pid))
        viewer.terminate()
    return cost


def data(scale: float, _recording: Path) -> Rows:
    write_records("records", count := round(20_000 * scale))
    turns = [{"from": "human", "value": "<image>What is this?"}, {"from": "gpt", "value": "A window."}]
    Path("records/data.json").write_text(
        json.dumps([{"conversations": turns, "image": f"{n + 1}.png"} for n in range(count)])
    )
    measure("init", "model")
    yield from timed(
        size := f"{count:,} records",
        "import sharegpt records/data.json --out imported",
        "inspect records",
        "curate records --out curated",
        "pack records --out shards --model model",
        "pack records --out shards --model model",  # With nothing to do.
        "inspect shards",
        "plan model.path=model data.path=shards train.epochs=1",
        "unpack shards --out unpacked",
    )
    yield "view records", size, first_page("records", "records")
    yield "view shards", size, first_page("shards", "packs")


def models(scale: float, _recording: Path) -> Rows:
    preset, count = "bench" if scale > 1 else "tiny", round(100 * scale)
    write_records("records", count)
    yield from timed(f"the {preset} preset", f"init model --preset {preset}")
    measure("init", "tiny")
    measure("pack", "records", "--out", "shards", "--model", "tiny", "--seq-len", 1024)
    train = "train data.path=shards train.global_batch=1"
    yield from timed(f"{count:,} steps", f"{train} model.path=tiny run.dir=run train.steps={count}")
    measure(*f"{train} model.path=model run.dir=short train.steps=1".split())
    yield from timed(f"the {preset} preset", "export short --out exported")
    yield from timed(f"{count:,} records", "eval records --data records --model tiny --max-new-tokens 24")


def scores(scale: float, _recording: Path) -> Rows:
    count, draw = round(10_000 * scale), random.Random(1)
    shared = {"instruction": "Save", "bbox": [100, 200, 900, 700], "img_size": [1920, 1080], "ui_type": "icon"}
    rows = [{"id": n, "img_filename": f"{n}.png", "group": draw.choice("ABCDEF"), **shared} for n in range(count)]
    Path("rows.json").write_text(json.dumps(rows))
    for name in "ab":
        lines = (json.dumps({"id": n, "point": [draw.random(), draw.random()]}) for n in range(count))
        Path(f"{name}.jsonl").write_text("\n".join(lines))
    score = "eval screenspot_pro --data rows.json --predictions"
    yield from timed(size := f"{count:,} predictions", f"{score} a.jsonl", f"{score} a.jsonl --out a")
    measure(*f"{score} b.jsonl --out b".split())
    yield from timed(size, "compare a b")


def repeat(recording: Path, times: int, out: Path) -> float:
    """One long recording, with its log. Returns its seconds."""
    from data_prep.video.reader import Video

    out.mkdir()
    loop = ["-stream_loop", str(times - 1), "-i", str(recording / "video.mp4"), "-c", "copy", str(out / "video.mp4")]
    subprocess.run(["ffmpeg", "-v", "error", *loop], check=True)
    seconds, about = Video(out / "video.mp4").duration, read_json(recording / "metadata.json")
    starts = [seconds * number / times for number in range(times)]
    events = [line.json() for line in read_lines(recording / "events.jsonl")]
    lines = (json.dumps(event | {"time_stamp": event["time_stamp"] + at}) for at in starts for event in events)
    (out / "events.jsonl").write_text("\n".join(lines))
    tasks = [task | {end: task[end] + at for end in ("start", "stop")} for at in starts for task in about["tasks"]]
    (out / "metadata.json").write_text(json.dumps(about | {"tasks": tasks}))
    return seconds


def mining(scale: float, recording: Path) -> Rows:
    from data_prep.video.reader import Video
    from data_prep.video.scan import scan
    from tools.log_annotator import LogAnnotator
    from tools.loopback import Loopback

    size = f"{repeat(recording, max(1, round(scale)), Path('film')) / 60:.0f} minutes"
    yield from timed(
        size,
        "import recording film --out truth",
        "mine film --route pixels --out pixels",
        "audit pixels --truth truth",
        "video2action film --out samples",
        "mine film --out mined --set max_seconds=9999 --estimate",
    )
    count = max(20, round(100 * scale))
    titles = (f"Video {number}" + " tutorial" * (number % 3 == 0) for number in range(count))
    Path("videos.csv").write_text("id,title\n" + "".join(f"{n:011d},{title}\n" for n, title in enumerate(titles)))
    with Loopback(LogAnnotator.of(Path("truth"), scan(Video("film/video.mp4")).active_spans())) as server:
        asked = f"--server {server.url}/v1 --model loopback"
        yield from timed(size, f"mine film --out mined --set max_seconds=9999 {asked}")
        yield from timed(f"{count:,} videos", f"label metadata videos.csv --sample {count} --out labels {asked}")
    measure("init", "base")
    config = read_json(Path("base/config.json"))
    Path("base/config.json").write_text(json.dumps(config | {"model_type": "qwen2", "rope_scaling": None}))
    yield from timed(f"{count:,} labels", "distill metadata labels --model base --out student")


GROUPS: dict[str, Callable[[float, Path], Rows]] = {group.__name__: group for group in (data, models, scores, mining)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--groups", nargs="+", choices=GROUPS, default=list(GROUPS))
    parser.add_argument("--scales", nargs="+", type=float, default=[0.01, 10])
    parser.add_argument("--recording", type=Path, default=Path())
    options = parser.parse_args()
    film = options.recording.resolve()
    if "mining" in options.groups and not ((film / "video.mp4").exists() and shutil.which("ffmpeg")):
        parser.error("the mining group needs --recording and ffmpeg")
    print(f"--help: {min(measure('--help').seconds for _ in range(3)):.2f} s")
    for group in options.groups:
        for scale in options.scales:
            with tempfile.TemporaryDirectory() as scratch, chdir(scratch):
                for command, given, cost in GROUPS[group](scale, film):
                    print(f"{cost.seconds:7.1f} s {cost.mib:6.0f} MiB  {given:<22} {command}", flush=True)
