"""Time batched generation beside one at a time, on the tiny preset.

python -m tools.bench_eval
"""

import tempfile
import time
from pathlib import Path

from data_prep.records.geometry import Size
from megatron_gui.evaluation.policy import Policy, Question, Setup
from tools.commands import measure
from tools.workloads import Workload

QUESTIONS = 128


def generation(folder: Path) -> None:
    measure("init", folder / "model", "--preset", "tiny")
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
        generation(Path(scratch))
