"""How good are the screenshots when a model's times are rounded to seconds and off by up to one?

    python -m tools.bench_snapping recordings/*

Each folder is one of `tools/record.py`. The paper's method stores the frame half a second before the model's time.
"""

import argparse
import random
from collections import defaultdict
from pathlib import Path

from data_prep.importers.recording import Recording
from data_prep.mining.audit import Event, Tally, Truth

PAPER_OFFSET = 0.5
SHARES = ("too_late", "too_early", "cursor_on_target")


def truth_of(recording: Recording) -> Truth:
    events = [Event(gesture.start, gesture.action) for gesture in recording.gestures]
    return Truth(events, recording.video.size, recording.log)


def screenshots(recording: Recording, seed: int) -> dict[str, list[float]]:
    chance, scan, gestures = random.Random(seed), recording.scan, recording.gestures
    said = sorted(float(round(gesture.start) + chance.randint(-1, 1)) for gesture in gestures)
    snapped, points = scan.snap_all(said), [gesture.action.point for gesture in gestures]
    exact = zip(gestures, points, [0.0, *(gesture.stop for gesture in gestures)], strict=False)
    return {
        "paper": [time - PAPER_OFFSET for time in said],
        "snapped": [scan.screenshot_time(*step) for step in zip(snapped, points, [None, *snapped], strict=False)],
        "exact times": [scan.screenshot_time(gesture.start, point, after) for gesture, point, after in exact],
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--seeds", type=int, default=5)
    options = parser.parse_args()
    tallies: dict[str, Tally] = defaultdict(Tally)
    total = sent = actions = lost = 0.0
    for folder in options.folders:
        recording = Recording(folder / "events.jsonl")
        truth, spans = truth_of(recording), recording.scan.active_spans()
        total, sent = total + recording.video.duration, sent + sum(stop - start for start, stop in spans)
        actions += len(truth.events)
        lost += sum(not any(start < event.time < stop for start, stop in spans) for event in truth.events)
        for seed in range(options.seeds):
            for method, times in screenshots(recording, seed).items():
                shown = [event._replace(shown=time) for event, time in zip(truth.events, times, strict=True)]
                tallies[method].add(shown, truth)
    print(f"{sent:.0f} of {total:.0f} s sent ({1 - sent / total:.1%} fewer); {lost:.0f} of {actions:.0f} actions lost")
    print(f"{'':<12}" + "".join(f"{name:>18}" for name in SHARES))
    for method, tally in tallies.items():
        print(f"{method:<12}" + "".join(f"{tally.report()['shares'][name]:>18.1%}" for name in SHARES))


if __name__ == "__main__":
    main()
