"""Record scripted demonstrations in a real application, with an input log, on a private display.

    python -m tools.record recordings/admin --app admin --seconds 120 --cursor DMZ-White --cursor-size 24

Writes video.mp4, events.jsonl and metadata.json, which `megatron-gui import recording` reads.
docs/recordings.md lists the programs that it needs.
"""

import argparse
import json
import random
import shutil
import sys
import time
from pathlib import Path
from typing import Any

from data_prep.jobs.atomic import new_folder, write_json, write_text
from data_prep.records.geometry import Size
from tools.recorder.camera import Camera
from tools.recorder.desk import Desk, open_desk
from tools.recorder.hand import Hand
from tools.recorder.performer import Performer
from tools.recorder.scripts import APPLICATIONS, Application
from tools.recorder.windows import HERE, Browser, Program, Window


def open_window(desk: Desk, application: Application, seed: int, dark: bool) -> Window:
    if application.place:
        left, top, right, bottom = (share * desk.size[place % 2] for place, share in enumerate(application.place))
        return Program(desk, application.opens, (left, top, right, bottom))
    if "://" in application.opens:
        return Browser(desk, application.opens, dark)
    page = Path(shutil.copy(HERE / application.opens, desk.home))  # The address bar would show the user's folders.
    return Browser(desk, f"{page.as_uri()}?seed={seed}&dark={dark:d}", dark)


def demonstrate(performer: Performer, application: Application, seconds: float) -> list[dict[str, Any]]:
    """Whole tasks, until the time is up."""
    tasks: list[dict[str, Any]] = []
    end = time.monotonic() + seconds
    while (start := time.monotonic()) < end:
        instruction, steps = application.script(performer.chance, len(tasks))
        status = "success"
        try:
            for step in steps:
                performer.perform(step)
        except LookupError as error:
            print(f"{instruction}: {error}", file=sys.stderr)
            performer.perform(("key", "esc"))
            status = "failure"
        tasks.append({"instruction": instruction, "start": start, "stop": time.monotonic(), "status": status})
    return tasks


def record(options: argparse.Namespace, out: Path) -> None:
    size, application = Size(*options.screen), APPLICATIONS[options.app]
    with open_desk(size, options.cursor, options.cursor_size, options.dark) as desk:
        hand = Hand(desk, random.Random(options.seed))
        camera = Camera(desk, desk.home / "film.mkv", options.fps)
        camera.clap(hand)
        window = open_window(desk, application, options.seed, options.dark)
        time.sleep(3)
        hand.events.clear()
        hand.jump(size.width * 0.6, size.height * 0.7)
        time.sleep(0.5)
        opening = time.monotonic()
        time.sleep(1)
        tasks = demonstrate(Performer(hand, window, options.pauses), application, options.seconds)
        time.sleep(1)
        camera.stop()
        clock = camera.clock()
        cut = camera.export(out / "video.mp4", opening - clock.start, options.crf)
    write_text(out / "events.jsonl", "".join(json.dumps(event) + "\n" for event in hand.events))
    metadata = {"system": "Linux", "screen_width": size.width, "screen_height": size.height}
    metadata |= {"video_start_timestamp": clock.start + cut, "clock_doubt": round(clock.doubt, 4), "tasks": tasks}
    settings = {name: value for name, value in vars(options).items() if name != "out"}
    write_json(out / "metadata.json", {**metadata, "app": options.app, "recorder": settings})
    print(f"{len(tasks)} tasks; calibration hops disagree by at most {clock.doubt * 1000:.0f} ms", file=sys.stderr)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--app", choices=APPLICATIONS, default="admin")
    parser.add_argument("--seconds", type=float, default=60, help="the task under way at this time is the last")
    parser.add_argument("--cursor", default="DMZ-White", help="a theme in /usr/share/icons")
    parser.add_argument("--cursor-size", type=int, default=24)
    parser.add_argument("--screen", type=int, nargs=2, default=(1280, 720), metavar=("WIDTH", "HEIGHT"))
    parser.add_argument("--dark", action="store_true")
    parser.add_argument("--pauses", type=float, default=0.25, help="the share of steps followed by 3 to 9 s of rest")
    parser.add_argument("--fps", type=int, default=30)
    parser.add_argument("--crf", type=int, default=20, help="x264's quality: higher is smaller and worse")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with new_folder(options.out) as out:
        record(options, out)


if __name__ == "__main__":
    main()
