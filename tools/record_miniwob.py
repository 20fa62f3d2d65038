"""Record scripted demonstrations of MiniWoB++ tasks in Chromium, as records.

    python -m tools.record_miniwob OUT [--tasks click-tab ...] [--episodes N] [--first-seed N]

Needs the `browser` extra, and `chromium` and `chromedriver` on PATH. An episode is kept only if the page rewards it.
"""

import argparse
from collections.abc import Iterator
from contextlib import closing
from itertools import count, islice
from pathlib import Path

from data_prep.jobs.atomic import replacing
from data_prep.records.jsonl import to_line
from data_prep.records.schema import Step, Trajectory
from megatron_gui.evaluation.live.browser import Task
from megatron_gui.evaluation.live.miniwob import TASKS
from tools.miniwob_expert import demonstrate

SOURCE = {"dataset": "MiniWoB++", "licence": "MIT"}


def episodes(task: Task, name: str, first_seed: int, out: Path) -> Iterator[Trajectory]:
    for seed in count(first_seed):
        if shown := demonstrate(task, name, seed):
            steps = []
            for number, (screen, action, description) in enumerate(shown[1]):
                screen.save(out / (image := f"images/{name}-{seed}-{number}.png"))
                steps.append(Step(image=image, action=action, description=description))
            yield Trajectory(id=f"{name}/{seed}", task=shown[0], platform="web", app=name, steps=steps, source=SOURCE)


def record(out: Path, name: str, number: int, first_seed: int = 0) -> Path:
    if not (path := out / f"{name}.jsonl").exists():
        (out / "images").mkdir(parents=True, exist_ok=True)
        with closing(Task(name)) as task, replacing(path) as scratch:
            scratch.write_text("".join(map(to_line, islice(episodes(task, name, first_seed, out), number))))
    return path


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--tasks", nargs="+", default=TASKS)
    parser.add_argument("--episodes", type=int, default=1000, help="of each task")
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    for task_name in options.tasks:
        record(options.out, task_name, options.episodes, options.first_seed)
