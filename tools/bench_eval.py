"""Time `eval`: scoring 100,000 saved predictions, and batched generation beside one at a time on the tiny preset.

python -m tools.bench_eval
"""

import json
import random
import tempfile
import time
from pathlib import Path

from data_prep.records.geometry import Size
from megatron_gui.evaluation.policy import Policy, Question, Setup
from tools.bench_pack import command
from tools.workloads import Workload

ROWS, QUESTIONS = 100_000, 128


def scoring(folder: Path) -> None:
    draw = random.Random(1)
    shared = {"instruction": "Save", "bbox": [100, 200, 900, 700], "img_size": [1920, 1080], "ui_type": "icon"}
    rows = [{"id": n, "img_filename": f"{n}.png", "group": draw.choice("ABCDEF"), **shared} for n in range(ROWS)]
    (data := folder / "rows.json").write_text(json.dumps(rows))
    lines = (json.dumps({"id": n, "point": [draw.random(), draw.random()]}) for n in range(ROWS))
    (predictions := folder / "predictions.jsonl").write_text("\n".join(lines))
    seconds, memory = command("eval", "screenspot_pro", "--data", data, "--predictions", predictions)
    print(f"{ROWS:,} saved predictions: {seconds:.1f} s, {memory:.0f} MiB")


def generation(folder: Path) -> None:
    command("init", folder / "model", "--preset", "tiny")
    work = Workload(folder, 1, [])
    sizes = [Size(160, 210), Size(320, 180), Size(240, 240)]
    questions = [Question(work.words(8), folder / work.screenshot(work.random.choice(sizes))) for _ in range(QUESTIONS)]
    seconds, answers = [], []
    for batch in (1, Setup("").batch):
        policy = Policy.load(Setup(str(folder / "model"), dialect="video2gui", max_new_tokens=24, batch=batch))
        list(policy.answer(questions[:2]))
        start = time.perf_counter()
        answers.append(list(policy.answer(questions)))
        seconds.append(time.perf_counter() - start)
    same = sum(alone == together for alone, together in zip(*answers, strict=True))
    print(f"batches of {batch}: {seconds[0] / seconds[1]:.1f}x as fast; {same} of {QUESTIONS} the same")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        scoring(Path(scratch))
        generation(Path(scratch))
