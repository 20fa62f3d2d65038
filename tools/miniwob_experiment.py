"""Close the loop on MiniWoB++ with the tiny preset, or run the objective ablation at that scale.

    python -m tools.miniwob_experiment loop FOLDER
    python -m tools.miniwob_experiment ablation FOLDER

Both record demonstrations, pack them, and then use only `train` with Hydra overrides, `eval` and `compare`. Run again
in the same folder, each goes on where it was. An episode gets two steps, so a blind policy cannot sweep the screen.
"""

import argparse
from contextlib import closing
from functools import partial
from pathlib import Path

from data_prep.jobs.pool import run_units
from data_prep.records.actions import Action
from megatron_gui.evaluation.live.browser import Task
from megatron_gui.evaluation.live.miniwob import OPTIONS, TASKS
from tools.commands import run
from tools.miniwob_expert import best_blind_clicks
from tools.record_miniwob import record

DEMONSTRATIONS = dict.fromkeys(TASKS, 1200) | {"click-tab": 400, "focus-text-2": 400}
FIRST_UNSEEN_SEED = int(OPTIONS["seed"])
VARIANTS = {"full": [], **{f"without-{name}": [f"objectives.{name}=0"] for name in ("ground", "action", "traj")}}
SHORT = ["--max-new-tokens", 48]


def prepare(folder: Path) -> None:
    for name, count in DEMONSTRATIONS.items():
        record(folder / "records", name, count)
    if not (folder / "untrained").exists():
        run("init", folder / "untrained", "--preset", "tiny")
    run("pack", folder / "records", "--out", folder / "shards", "--model", folder / "untrained", "--seq-len", 1024)


def train(folder: Path, name: str, *overrides: str) -> Path:
    paths = [f"model.path={folder / 'untrained'}", f"data.path={folder / 'shards'}", f"run.dir={folder / name}"]
    run("train", "recipe=demo", "wandb.mode=disabled", *paths, *overrides)
    return folder / name


def loop(folder: Path, steps: int, episodes: int) -> None:
    live = ["--set", f"episodes={episodes}", "--set", "steps=2", "--dialect", "video2gui", *SHORT]
    for model in (
        train(folder, "loop", f"train.steps={steps}", "train.global_batch=3", "objectives.ground=0", "parallel.dp=1"),
        folder / "untrained",
    ):
        run("eval", "miniwob", "--model", model, "--out", folder / "live" / model.name, *live)
    for name in TASKS:
        print(f"best blind policy, {name}: {blind_success(name, episodes):.3f}", flush=True)


def blind_success(name: str, episodes: int) -> float:
    seeds, won = range(FIRST_UNSEEN_SEED, FIRST_UNSEEN_SEED + episodes), 0
    with closing(Task(name)) as task:
        clicks = best_blind_clicks(task, name, seeds)
        for seed in seeds:
            rewards = (task.step(Action(type="click", point=point)) for point in clicks[task.reset(seed)])
            won += next((reward for reward in rewards if reward is not None), 0) == 1
    return won / episodes


def ablation(folder: Path, steps: int, episodes: int) -> None:
    for name in TASKS:
        record(folder / "held-out", name, episodes, FIRST_UNSEEN_SEED)
    runs = [(variant, seed) for variant in VARIANTS for seed in range(3)]
    run("compare", *run_units(partial(_variant, folder, steps), runs, None))


def _variant(folder: Path, steps: int, which: tuple[str, int]) -> Path:
    variant, seed = which
    settings = [f"train.steps={steps}", f"train.seed={seed}", "parallel.dp=1", "objectives.traj=1", *VARIANTS[variant]]
    model = train(folder, f"{variant}-seed{seed}", *settings)
    run("eval", "records", "--data", folder / "held-out", "--model", model, "--batch", 128, *SHORT)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["loop", "ablation"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=3000, help="of training")
    parser.add_argument("--episodes", type=int, default=50, help="unseen ones of each task")
    options = parser.parse_args()
    prepare(options.folder)
    {"loop": loop, "ablation": ablation}[options.experiment](options.folder, options.steps, options.episodes)
