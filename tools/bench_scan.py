"""The scan against TongUI's keyframes: MOG2 on every frame, at native size, with OpenCV's defaults.

    python -m tools.bench_scan recordings/admin --seconds 120

Both run on one thread and decode the video themselves. An action is found if a change begins within a second of it.
"""

import argparse
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import cv2

from data_prep.importers.recording import Recording
from data_prep.video.reader import Video
from data_prep.video.scan import scan

FOREGROUND, CHANGING_PIXELS, BURST_GAP = 200, 10_000, 2


def mog2(path: Path) -> list[float]:
    capture, subtractor = (
        cv2.VideoCapture(str(path), cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1]),
        cv2.createBackgroundSubtractorMOG2(),
    )
    starts, number, last = [], 0, 0
    while (frame := capture.read()[1]) is not None:
        mask = cv2.threshold(subtractor.apply(frame), FOREGROUND, 255, cv2.THRESH_BINARY)[1]
        if cv2.countNonZero(mask) > CHANGING_PIXELS:
            if number - last > BURST_GAP:
                starts.append(capture.get(cv2.CAP_PROP_POS_MSEC) / 1000)
            last = number
        number += 1
    return starts


def ours(path: Path) -> list[float]:
    return [change.start for change in scan(Video(path)).changes if not change.hover]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path, help="made by tools/record.py")
    parser.add_argument("--seconds", type=float, default=120, help="use only this much of the video")
    options = parser.parse_args()
    cv2.setNumThreads(1)
    recording = Recording(options.folder / "events.jsonl")
    actions = [gesture.start for gesture in recording.gestures if gesture.start < options.seconds - 1]
    methods: dict[str, Callable[[Path], list[float]]] = {"MOG2": mog2, "scan": ours}
    spent = {}
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "start.mp4")
        cut = ["-i", str(recording.video.path), "-t", str(options.seconds), "-c", "copy"]
        subprocess.run(["ffmpeg", "-v", "error", *cut, path], check=True)
        for name, method in methods.items():
            start = time.perf_counter()
            starts = method(path)
            spent[name] = time.perf_counter() - start
            found = sum(any(-0.1 < change - action < 1 for change in starts) for action in actions)
            print(f"{name}: {spent[name]:.2f} s, {len(starts)} keyframes, {found} of {len(actions)} actions")
    print(f"the scan is {spent['MOG2'] / spent['scan']:.1f}x as fast")


if __name__ == "__main__":
    main()
