"""Close the loop on MiniWoB++ with the small preset, or run the objective ablation with the tiny one.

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

DEMONSTRATIONS = dict(zip(TASKS, (4000, 800, 300, 1200, 2400), strict=True))
FIRST_UNSEEN_SEED = int(OPTIONS["seed"])
VARIANTS = {"full": [], **{f"without-{name}": [f"objectives.{name}=0"] for name in ("ground", "action", "traj")}}
SHORT = ["--max-new-tokens", 48]


def prepare(folder: Path, preset: str) -> Path:
    for name, count in DEMONSTRATIONS.items():
        record(folder / "records", name, count)
    if not (folder / preset).exists():
        run("init", folder / preset, "--preset", preset)
    return folder / preset


def pack(records: Path, model: Path, *options: str) -> Path:
    shards = model.with_name(f"{model.name}-{records.name}")
    run("pack", records, "--out", shards, "--model", model, "--seq-len", 1024, *options)
    return shards


def train(folder: Path, *overrides: str) -> Path:
    run("train", "recipe=demo", "wandb.mode=disabled", "parallel.dp=1", f"run.dir={folder}", *overrides)
    return folder


def loop(folder: Path, steps: int, episodes: int) -> None:
    untrained = prepare(folder, "small")
    paths = f"model.path={untrained}", f"data.path={pack(folder / 'records', untrained, '--rate', 'traj=0')}"
    live = ["--set", f"episodes={episodes}", "--set", "steps=2", "--dialect", "video2gui", *SHORT]
    for model in (train(folder / "clicks", *paths, f"train.steps={steps}"), untrained):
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
    untrained = prepare(folder, "tiny")
    paths = f"model.path={untrained}", f"data.path={pack(folder / 'records', untrained)}"
    runs = [(variant, seed) for variant in VARIANTS for seed in range(3)]
    run("compare", *run_units(partial(_variant, folder, paths, steps), runs, None))


def _variant(folder: Path, paths: tuple[str, str], steps: int, which: tuple[str, int]) -> Path:
    variant, seed = which
    settings = [*paths, f"train.steps={steps}", f"train.seed={seed}", "objectives.traj=1", *VARIANTS[variant]]
    model = train(folder / f"{variant}-seed{seed}", *settings)
    run("eval", "records", "--data", folder / "held-out", "--model", model, "--batch", 128, *SHORT)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["loop", "ablation"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=7500, help="of training")
    parser.add_argument("--episodes", type=int, default=50, help="unseen ones of each task")
    options = parser.parse_args()
    {"loop": loop, "ablation": ablation}[options.experiment](options.folder, options.steps, options.episodes)
