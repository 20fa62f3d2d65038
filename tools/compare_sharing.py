"""Does it hurt learning that sharing puts the samples of one screenshot in one batch?

    python tools/compare_sharing.py [--steps 600] [--seeds 3]

The tiny preset learns the demo's task from the same samples, in the same number of steps, packed two ways:
with sharing, and fully shuffled without it. It prints each run's share of held-out clicks on the button.
"""

import argparse
import json
import random
import sys
import tempfile
import zipfile
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import torch
from PIL import Image, PngImagePlugin

from data_prep.jobs.pool import run_units
from data_prep.records.jsonl import read_lines, to_line
from data_prep.records.schema import Trajectory
from data_prep.review.statistics import statistics
from data_prep.shards.build import build_shards
from data_prep.shards.unpack import unpack
from megatron_gui.demo.run import EPISODES
from megatron_gui.demo.scoring import model_clicks, read_episodes, score
from megatron_gui.model.presets import init_model
from megatron_gui.training.config import load_config
from megatron_gui.training.export import export
from megatron_gui.training.loop import train
from tools.reference import read_samples

SHARED_SEQ_LEN = 1500


def prepare(folder: Path) -> None:
    zipfile.ZipFile(EPISODES).extractall(folder)
    init_model(folder / "model", "tiny")
    with (folder / "described.jsonl").open("w") as file:  # A description adds the grounding objective.
        for record in (Trajectory.model_validate(line.json()) for line in read_lines(folder / "train.jsonl")):
            steps = [step.model_copy(update={"description": "the button"}) for step in record.steps]
            file.write(to_line(record.model_copy(update={"steps": steps})))
    build_shards([folder / "described.jsonl"], folder / "shared", str(folder / "model"), SHARED_SEQ_LEN)

    unpack(folder / "shared", unpacked := folder / "unpacked")
    samples = read_samples(unpacked)
    random.Random(0).shuffle(samples)
    with (unpacked / "samples.jsonl").open("w") as file:
        for number, sample in enumerate(samples):  # The same pixels in other bytes are not shared.
            (note := PngImagePlugin.PngInfo()).add_text("copy", str(number))
            Image.open(unpacked / sample.images[0]).save(unpacked / f"{number}.png", pnginfo=note)
            file.write(to_line(sample.model_copy(update={"images": [f"{number}.png"]})))
    shared = statistics(folder / "shared")
    seq_len = round(shared["tokens"] / shared["packs"] / 0.99)  # The same samples in a pack, on average.
    build_shards([unpacked], folder / "shuffled", str(folder / "model"), seq_len)


def held_out_score(folder: Path, steps: int, run: tuple[str, int]) -> dict[str, object]:
    torch.set_num_threads(1)
    data, seed = run
    init_model(model := folder / f"{data}-{seed}" / "untrained", "tiny", seed)
    settings = [
        f"train.steps={steps}",
        f"train.seed={seed}",
        "train.global_batch=1",
        "objectives.traj=1",
        "parallel.dp=1",
    ]
    paths = [f"model.path={model}", f"data.path={folder / data}", f"run.dir={model.parent / 'run'}"]
    train(load_config(["recipe=demo", "wandb.mode=disabled", *settings, *paths]))
    export(model.parent / "run", model.parent / "trained")
    episodes = read_episodes(folder / "test.jsonl")
    rows = [json.loads(line) for line in (model.parent / "run" / "metrics.jsonl").read_text().splitlines()]
    result = score(episodes, model_clicks(model.parent / "trained", episodes))
    totals = {key: sum(row[key] for row in rows) for key in ("samples", "computed_tokens")}
    return {"packing": data, "seed": seed, **totals, "score": result}


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--steps", type=int, default=600)
    parser.add_argument("--seeds", type=int, default=3)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        prepare(Path(scratch))
        runs = [(data, seed) for data in ("shuffled", "shared") for seed in range(options.seeds)]
        results = list(run_units(partial(held_out_score, Path(scratch), options.steps), runs, None))
    print(*map(json.dumps, results), sep="\n")
