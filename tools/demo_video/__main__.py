"""Mine a recording by the pixels route, pack, train on two ranks, export, and score on screens with no cursor.

    python -m tools.demo_video demo-video-out

Run again in the same folder, it goes on from where it was.
"""

import argparse
import zipfile
from pathlib import Path

from transformers.utils import logging

from data_prep.jobs.atomic import write_json, write_text
from data_prep.records.jsonl import read_lines, record_files, to_line
from data_prep.records.schema import Trajectory
from megatron_gui.demo.scoring import best_blind_click, draw_clicks, model_clicks, read_episodes, score
from tools.commands import run

HERE = Path(__file__).parent
STEPS = 1500  # From nothing the model first learns how far down the button is, and only later how far across.


def write_episodes(mined: Path) -> Path:
    """Each click is a task of its own here, so no step needs to be told of the ones before."""
    lines = []
    for line in (line for path in record_files([mined]) for line in read_lines(path)):
        record = Trajectory.model_validate(line.json())
        for number, step in enumerate(record.steps):
            alone = step.model_copy(update={"image": f"{mined.name}/{step.image}", "description": None})
            lines.append(to_line(Trajectory(id=f"{record.id}/{number}", task=record.task, steps=[alone])))
    path = mined.with_name("episodes.jsonl")
    if not path.exists() or path.read_text() != "".join(lines):
        write_text(path, "".join(lines))
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    out = parser.parse_args().out
    mined, untrained, shards, trained = (out / name for name in ("mined", "untrained", "shards", "model"))
    run("mine", *HERE.glob("*.mp4"), "--route", "pixels", "--out", mined)
    if not untrained.exists():
        run("init", untrained, "--preset", "tiny")
    run(
        "pack",
        write_episodes(mined),
        "--out",
        shards,
        "--model",
        untrained,
        "--seq-len",
        1024,
        "--max-image-tokens",
        48,
    )
    paths = f"model.path={untrained}", f"data.path={shards}", f"run.dir={out / 'run'}"
    run("train", "recipe=demo", *paths, f"train.steps={STEPS}", "parallel.dp=2")
    if not trained.exists():
        run("export", out / "run", "--out", trained)

    with zipfile.ZipFile(HERE / "screens.zip") as archive:
        archive.extractall(out / "held-out")
    logging.disable_progress_bar()
    episodes = read_episodes(out / "held-out" / "test.jsonl")
    clicks = model_clicks(trained, episodes)
    draw_clicks(episodes, clicks, out / "clicks.png")
    blind = [best_blind_click(episodes)] * len(episodes)
    scores = {"trained model": score(episodes, clicks), "best blind click": score(episodes, blind)}
    write_json(out / "scores.json", scores)
    print(f"\nclicks on the button in {len(episodes)} held-out screens that show no cursor:")
    for name, value in scores.items():
        print(f"  {name:<18}{value:>7.1%}")


if __name__ == "__main__":
    main()
