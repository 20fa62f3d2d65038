"""What the local scan gains over Video2GUI's exact method, on recordings with an input log.

    python -m tools.measure_mining RECORDING... --out DIR

Each recording is a folder that tools/record.py made. A loopback server answers from its log, with times rounded to
seconds and off by up to one more, and `audit` scores the mined records.
"""

import argparse
import json
import shutil
from collections import Counter
from pathlib import Path
from typing import Any

from data_prep.importers.run import import_dataset
from data_prep.jobs.runner import Runner
from data_prep.mining.audit import audit
from data_prep.mining.run import mine
from data_prep.mining.settings import load_settings
from data_prep.video.reader import Video
from data_prep.video.scan import scan
from tools.log_annotator import LogAnnotator
from tools.loopback import Loopback


def measure(video: Path, truth: Path, out: Path, paper: bool) -> Counter[str]:
    spans = [(0.0, Video(video).duration)] if paper else scan(Video(video)).active_spans()
    shutil.rmtree(out, ignore_errors=True)
    with Loopback(log := LogAnnotator.of(truth, spans)) as server:
        annotators = {"default": server.annotator("openai", fps=0.05)}
        settings = load_settings(annotators=annotators, paper=paper, max_seconds=3600, quality={"enabled": False})
        stages = mine([video], out, "video2gui", settings, Runner(1)).summary()["stages"]
    scores = audit(out, truth, seconds=2)  # The paper's times are off by up to 1.5 s, and must still find their match.
    counts = Counter({name: scores["all"][name] for name in ("true", "mined", "right")})
    counts.update(seconds_sent=round(stages["extract"]["video_seconds"]), frames_asked=stages["ground"]["requests"])
    for name in ("too_late", "too_early", "cursor_on_target"):
        counts[name] = round(scores["shares"][name] * scores["shares_of"][name])
        counts[f"{name}_of"] = scores["shares_of"][name]
    steps = [step for task in log.tasks for step in task.steps if step.action.type != "finish"]
    counts.update(
        f"unsent_{step.action.type}" for step in steps if not any(a <= (step.time or 0) < b for a, b in spans)
    )
    counts["mistimed"] = scores["all"]["mined"] - scores["all"]["in_time"]  # The shares above leave these out.
    return counts


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("recordings", type=Path, nargs="+")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    totals: dict[str, Any] = {"paper": Counter(), "scan": Counter()}
    for folder in arguments.recordings:
        import_dataset("recording", folder, truth := arguments.out / folder.name / "truth")
        for method, total in totals.items():
            counts = measure(next(folder.glob("video.*")), truth, truth.with_name(method), method == "paper")
            print(folder.name, method, json.dumps(counts), flush=True)
            total.update(counts)
    print(json.dumps(totals, indent=2))


if __name__ == "__main__":
    main()
