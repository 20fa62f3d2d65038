"""Score the pixels route and its cursor finder against input logs, at several levels of compression.

    python -m tools.bench_pixels recordings/*

Each folder is one of `tools/record.py`. The speed is that of one thread, from opening the video to the last label.
"""

import argparse
import subprocess
import tempfile
import time
from collections import Counter
from pathlib import Path

import cv2

from data_prep.importers.input_log import POINTER_EVENTS, InputLog
from data_prep.importers.recording import Recording
from data_prep.mining.audit import NEAR, Event, Tally
from data_prep.mining.pixels.actions import find_actions, why_not_a_screen
from data_prep.mining.pixels.reading import shared_reader
from data_prep.mining.pixels.steps import make_steps
from data_prep.mining.pixels.watching import Watched, watch
from data_prep.video.places import distance
from data_prep.video.reader import Video
from tools.bench_snapping import truth_of

LEVELS = {
    "original": None,
    "crf28": ["-crf", "28"],
    "540p-crf35": ["-crf", "35", "-vf", "scale=-2:540"],
}
MOMENTS = [hundredths / 100 for hundredths in range(-10, 5)]  # A frame is known to within its own length.


def score_cursor(watched: Watched, log: InputLog) -> Counter[str]:
    """Programs may hide the cursor from a key until the next move, so those frames have no known answer."""
    counts, typing, events = Counter[str](), False, iter(log.events)
    upcoming = next(events, None)
    for frame in watched.frames:
        while upcoming and upcoming.time_stamp <= frame.time:
            typing, upcoming = upcoming.action not in POINTER_EVENTS, next(events, None)
        if not typing:
            cursor, true = watched.cursor_at(frame.time), [log.cursor_at(frame.time + moment) for moment in MOMENTS]
            right = cursor and any(point and distance(cursor.point, point, watched.size) <= NEAR for point in true)
            counts.update(frames=1, found=int(bool(cursor)), right=int(bool(right)))
    return counts


def compressed(source: Path, level: str, folder: Path) -> Path:
    if not (flags := LEVELS[level]):
        return source
    codec = ["-c:v", "libx264", "-preset", "veryfast", "-threads", "1", *flags]
    subprocess.run(["ffmpeg", "-v", "error", "-threads", "1", "-i", source, *codec, folder / "video.mp4"], check=True)
    return folder / "video.mp4"


def run(path: Path, recording: Recording, tallies: list[Tally]) -> Counter[str]:
    start, video = time.perf_counter(), Video(path)
    watched = watch(video)
    steps = [] if why_not_a_screen(watched) else make_steps(video, watched, find_actions(watched), shared_reader())
    events = [Event(step.time, step.action, step.screenshot_time) for step in steps if step]
    spent = time.perf_counter() - start
    for tally in tallies:
        tally.add(events, truth_of(recording))
    return score_cursor(watched, recording.log) + Counter(
        spent=round(1000 * spent), length=round(1000 * video.duration)
    )


def describe(tally: Tally, counts: Counter[str]) -> str:
    report = tally.report()
    click = report["types"]["click"]
    cursor, speed = 2 * counts["right"] / (counts["found"] + counts["frames"]), counts["length"] / counts["spent"]
    return (
        f"click precision {click['precision']} recall {click['recall']}, F1 of all {report['all']['f1']}, "
        f"cursor F1 {cursor:.4f}, {speed:.1f}x real time"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--levels", nargs="+", choices=LEVELS, default=list(LEVELS))
    options = parser.parse_args()
    cv2.setNumThreads(1)
    totals = {level: (Tally(), Counter[str]()) for level in options.levels}
    for folder in options.folders:
        recording = Recording(folder / "events.jsonl")
        for level, (total, all_counts) in totals.items():
            with tempfile.TemporaryDirectory() as scratch:
                counts = run(
                    compressed(recording.video.path, level, Path(scratch)), recording, [tally := Tally(), total]
                )
            all_counts.update(counts)
            print(f"{folder.name}, {level}: {describe(tally, counts)}", flush=True)
    for level, (total, all_counts) in totals.items():
        report = total.report()
        print(f"{level}, {all_counts['length'] / 60_000:.1f} minutes: {describe(total, all_counts)}")
        print(
            "  right/mined/true:", *(f"{n} {s['right']}/{s['mined']}/{s['true']}" for n, s in report["types"].items())
        )
        print("  shares:", report["shares"], "of", report["shares_of"])


if __name__ == "__main__":
    main()
