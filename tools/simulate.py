"""Pack a synthetic corpus, and simulate Video2GUI's 7B recipe over it on 8 to 256 H100s.

    python tools/simulate.py [--trajectories 10000] [--seed 0]

The records go through the real sample maker, sharing and binning. Only the pixels are left out: each screenshot is a
name and a size. The cluster figures come from the cost model, with free communication, and are not measurements.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import numpy as np

from data_prep.jobs.atomic import write_json
from data_prep.jobs.pool import run_units
from data_prep.records.geometry import Size
from data_prep.records.units import MAX_IMAGES
from data_prep.review.statistics import statistics
from data_prep.samples.conversation import Picture
from data_prep.samples.dialects import DEFAULT_DIALECT, get_dialect
from data_prep.samples.objectives import SampleMaker
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards import DEFAULT_SEQ_LEN
from data_prep.shards.binning import fill_packs
from data_prep.shards.index import ROW, index_row, write_index
from data_prep.shards.manifest import MANIFEST, Manifest, ShardSummary
from data_prep.shards.sharing import share_prefixes
from tools.workloads import Workload

MEAN_STEPS = 9.7
OTHER_SIZES = [Size(2560, 1440), Size(3840, 2160), Size(1080, 2400), Size(1366, 768), Size(854, 480)]
SIZES = [Size(1920, 1080)] * 55 + [Size(1280, 720)] * 25 + OTHER_SIZES * 4
RULE = ResizeRule(unit=28, min_pixels=3136, max_pixels=4096 * 28 * 28)


class Pixelless(Workload):
    def screenshot(self, size: Size) -> str:
        self.count += 1
        return f"{size.width} {size.height} {self.count}"


def _shard(model: Path, out: Path, unit: tuple[int, Sequence[int]]) -> ShardSummary:
    seed, lengths = unit
    work, maker = (
        Pixelless(out, seed, SIZES),
        SampleMaker(get_dialect(DEFAULT_DIALECT), ChatTokenizer(model), DEFAULT_SEQ_LEN),
    )
    samples = []
    for record in (work.trajectory(steps, grounded=0.65) for steps in lengths):
        pictures = [Picture(name, RULE.resized(Size(*map(int, name.split()[:2]))), RULE.unit) for name in record.images]
        samples += maker.samples(record, pictures)
    packs = fill_packs(share_prefixes(samples, DEFAULT_SEQ_LEN), DEFAULT_SEQ_LEN)
    np.save(out / f"{seed}.npy", rows := np.array([index_row(pack, 0, 0, 0) for pack in packs], ROW))
    return ShardSummary(
        name=str(seed), packs=len(rows), records=len(lengths), rejected=0, distinct_images=sum(lengths), tiny_targets=0
    )


def synthetic_index(model: Path, out: Path, trajectories: int, seed: int = 0, repeats: int = 1) -> None:
    """A manifest and an index without shards. The numbers of steps are geometric."""
    lengths = np.random.RandomState(seed).geometric(1 / MEAN_STEPS, trajectories)
    cuts = np.flatnonzero(np.diff((lengths.cumsum() - lengths) // MAX_IMAGES)) + 1
    units = [(seed * 10**6 + number, part.tolist()) for number, part in enumerate(np.split(lengths, cuts))]
    shards = list(run_units(partial(_shard, model, out), units, None)) * repeats
    write_index(out, [out / f"{shard.name}.npy" for shard in shards], sum(shard.packs for shard in shards))
    manifest = Manifest(
        tokenizer=ChatTokenizer(model).fingerprint,
        default_system=None,
        dialect=DEFAULT_DIALECT,
        resize=RULE,
        seq_len=DEFAULT_SEQ_LEN,
        model=str(model),
        digest="synthetic",
        shards=shards,
    )
    write_json(out / MANIFEST, manifest.model_dump())


def weightless_7b(folder: Path) -> Path:
    from megatron_gui.model.presets import init_model
    from tools.published import QWEN_7B

    init_model(folder, "tiny")
    write_json(folder / "config.json", QWEN_7B)
    return folder


def print_clusters(model: Path, shards: Path) -> None:
    from megatron_gui.training.config import load_config
    from megatron_gui.training.job import H100_BYTES, Job, Machine
    from megatron_gui.training.plan import describe, idle_share

    print("SIMULATED: GPUs | layout | packs a step | idle, dealt by cost | idle, dealt in turn | days at 50% MFU")
    for gpus, more in [
        *((2**n, []) for n in range(3, 9)),
        (256, ["parallel.tp=2", "parallel.pp=4"]),
    ]:
        paths = [f"model.path={model}", f"data.path={shards}", "run.dir=unused"]
        job = Job(
            load_config(["recipe=video2gui_pretrain", *paths, *more]), Machine("cuda", "H100", gpus, 8, H100_BYTES)
        )
        idle = [f"{idle_share(job, job.layout, by_cost):.1%}" for by_cost in (True, False)]
        print(gpus, job.layout, job.batch_packs, *idle, f"{describe(job, 0.5)['estimates']['days']:.1f}", sep=" | ")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--trajectories", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        model_folder, index_folder = weightless_7b(Path(scratch, "model")), Path(scratch, "shards")
        synthetic_index(model_folder, index_folder, options.trajectories, options.seed)
        print(json.dumps(statistics(index_folder)))
        print_clusters(model_folder, index_folder)
