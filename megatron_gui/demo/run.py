"""`demo`: records to shards to a two-rank run to an exported model to a score."""

import zipfile
from collections.abc import Callable
from pathlib import Path

import torch

from data_prep.jobs.atomic import new_folder, write_json
from data_prep.jobs.lock import own_folder
from data_prep.review.statistics import statistics
from data_prep.shards.build import build_shards
from megatron_gui.demo.scoring import best_blind_click, draw_clicks, model_clicks, read_episodes, score
from megatron_gui.model.presets import init_model
from megatron_gui.training.config import load_config
from megatron_gui.training.export import export
from megatron_gui.training.loop import train

EPISODES = Path(__file__).with_name("click-test.zip")
SEQ_LEN = 1024


def run_demo(out: Path, say: Callable[[str], None]) -> dict[str, float]:
    """Run again in the same folder, it goes on from where it was."""
    with own_folder(out, "clicks.png", "a demo"):
        return _demo(out, say)


def _demo(out: Path, say: Callable[[str], None]) -> dict[str, float]:
    records, untrained, shards, run, trained = (
        out / name for name in ("records", "untrained", "shards", "run", "model")
    )
    if not records.exists():
        with new_folder(records) as folder, zipfile.ZipFile(EPISODES) as archive:
            archive.extractall(folder)
    if not untrained.exists():
        init_model(untrained, "tiny")

    build_shards([records / "train.jsonl"], shards, str(untrained), SEQ_LEN)
    say(
        "packed {records} episodes: {tokens:,} tokens, of which {computed_tokens:,} are computed".format(
            **statistics(shards)
        )
    )
    ranks = 1 if torch.cuda.device_count() == 1 else 2  # NCCL cannot put two ranks on one GPU.
    paths = [f"model.path={untrained}", f"data.path={shards}", f"run.dir={run}"]
    if not train(load_config(["recipe=demo", *paths, f"parallel.dp={ranks}"])):
        raise KeyboardInterrupt
    if not trained.exists():
        export(run, trained)

    episodes = read_episodes(records / "test.jsonl")
    clicks = model_clicks(trained, episodes)
    draw_clicks(episodes, clicks, out / "clicks.png")
    scores = {
        "trained model": score(episodes, clicks),
        "untrained model": score(episodes, model_clicks(untrained, episodes)),
        "best blind click": score(episodes, [best_blind_click(episodes)] * len(episodes)),
    }
    write_json(out / "scores.json", scores)
    say(f"\nclicks on the button in {len(episodes)} held-out episodes:")
    for name, value in scores.items():
        say(f"  {name:<18}{value:>7.1%}")
    say(f"the model is in {trained}, and its clicks are drawn in {out / 'clicks.png'}")
    return scores
