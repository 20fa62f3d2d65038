"""Close the loop on MiniWoB++ with the small preset, or run the objective ablation with the tiny one.

    python -m tools.miniwob_experiment loop FOLDER
    python -m tools.miniwob_experiment ablation FOLDER

Both record demonstrations, pack them, and then use only `train` with Hydra overrides, `eval` and `compare`. Run again
in the same folder, each goes on where it was. An episode gets two steps, so a blind policy cannot sweep the screen.
"""

import argparse
import random
from collections.abc import Iterable, Sequence
from contextlib import closing
from functools import partial
from pathlib import Path

from data_prep.jobs.atomic import write_text
from data_prep.jobs.pool import run_units
from data_prep.records.actions import Action
from data_prep.records.jsonl import read_lines, to_line
from data_prep.records.paths import moved
from data_prep.records.schema import Trajectory
from megatron_gui.evaluation.live.browser import Task
from megatron_gui.evaluation.live.miniwob import OPTIONS, TASKS
from tools.commands import run
from tools.miniwob_expert import best_blind_clicks
from tools.record_miniwob import record

SEQUENCE = "click-button-sequence"
BUTTON_TASKS = (SEQUENCE, "click-test-2")  # They draw the same places from a seed.
# A task, the first seed and the number of episodes.
FOR_BOTH = [("click-dialog", 0, 800), ("click-tab", 0, 300), ("click-test-2", 0, 4000), ("focus-text-2", 0, 1200)]
FOR_THE_LOOP = [(SEQUENCE, 100_000, 4000), (SEQUENCE, 110_000, 4000), *FOR_BOTH]
FOR_THE_ABLATION = [(SEQUENCE, 0, 2400), *FOR_BOTH]
FIRST_UNSEEN_SEED = int(OPTIONS["seed"])
VARIANTS = {"full": [], **{f"without-{name}": [f"objectives.{name}=0"] for name in ("ground", "action", "traj")}}
SHORT = ["--max-new-tokens", 48]
# On a CPU without bf16 instructions, fp32 is the faster.
SETTINGS = ["train.global_batch=1", "train.precision=bf16", "data.decoder=torchvision", "optim.lr=1e-3"]


def demonstrations(folder: Path, parts: Sequence[tuple[str, int, int]]) -> list[Trajectory]:
    """Their images' paths start from `folder`."""
    files = run_units(partial(_record, folder), parts, None)
    found = [moved(line.record(), path.parent, folder) for path in files for line in read_lines(path)]
    return [episode for episode in found if isinstance(episode, Trajectory)]


def _record(folder: Path, part: tuple[str, int, int]) -> Path:
    name, first_seed, count = part
    return record(folder / "records" / f"{name}-{first_seed}", name, count, first_seed)


def init(folder: Path, preset: str) -> Path:
    if not (folder / preset).exists():
        run("init", folder / preset, "--preset", preset)
    return folder / preset


def pack(episodes: Iterable[Trajectory], shards: Path, model: Path, seq_len: int, *without: str) -> Path:
    write_text(records := shards.with_suffix(".jsonl"), "".join(map(to_line, episodes)))
    run("pack", records, "--out", shards, "--model", model, "--seq-len", seq_len, *(f"--rate={x}=0" for x in without))
    return shards


def train(folder: Path, model: Path, shards: Path | str, *overrides: str) -> Path:
    paths = f"run.dir={folder}", f"model.path={model}", f"data.path={shards}"
    run("train", "recipe=demo", "wandb.mode=disabled", "parallel.dp=1", *paths, *overrides)
    return folder


def loop(folder: Path, steps: int, episodes: int) -> None:
    """Stage 1 asks for button ONE alone. Asked for both as often, the model learns where they are but not which."""
    shown, untrained = demonstrations(folder, FOR_THE_LOOP), init(folder, "small")
    random.Random(0).shuffle(shown)  # A step is one pack, which should hold several tasks.
    buttons = [episode for episode in shown if episode.app in BUTTON_TASKS]
    others = [episode for episode in shown if episode.app not in BUTTON_TASKS]

    firsts = (episode.model_copy(update={"steps": episode.steps[:1]}) for episode in buttons)
    shards = pack(firsts, folder / "button-one", untrained, 1536, "action", "traj")
    steady = "optim.schedule=constant", "optim.warmup=0.02"
    reader = train(folder / "stage1", untrained, shards, *SETTINGS, *steady, f"train.steps={steps}")

    first = pack(buttons, folder / "buttons", untrained, 1536, "ground", "traj")
    second = pack(others, folder / "others", untrained, 1536, "ground", "traj")
    mixture = f"['{first}','{second}']"
    agent = train(folder / "stage2", reader, mixture, *SETTINGS, "data.weights=[2,1]", f"train.steps={steps // 2}")

    live = ["--set", f"episodes={episodes}", "--set", "steps=2", "--dialect", "video2gui", *SHORT]
    for model in (agent, untrained):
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
    untrained = init(folder, "tiny")
    shards = pack(demonstrations(folder, FOR_THE_ABLATION), folder / "all-objectives", untrained, 1024)
    runs = [(variant, seed) for variant in VARIANTS for seed in range(3)]
    run("compare", *run_units(partial(_variant, folder, untrained, shards, steps), runs, None))


def _variant(folder: Path, untrained: Path, shards: Path, steps: int, which: tuple[str, int]) -> Path:
    variant, seed = which
    settings = [f"train.steps={steps}", f"train.seed={seed}", "objectives.traj=1", *VARIANTS[variant]]
    model = train(folder / f"{variant}-seed{seed}", untrained, shards, *settings)
    run("eval", "records", "--data", folder / "held-out", "--model", model, "--batch", 128, *SHORT)
    return model


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("experiment", choices=["loop", "ablation"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--steps", type=int, default=9000, help="of training; the loop's second stage takes half")
    parser.add_argument("--episodes", type=int, default=50, help="unseen ones of each task")
    options = parser.parse_args()
    {"loop": loop, "ablation": ablation}[options.experiment](options.folder, options.steps, options.episodes)
