import json
import subprocess
import sys
from functools import partial

import pytest

from data_prep.records.geometry import Size
from data_prep.review.statistics import statistics
from data_prep.shards.build import build_shards
from megatron_gui.parallel.launch import start_ranks
from megatron_gui.training.config import load_config
from megatron_gui.training.job import H100_BYTES, Job, Machine
from megatron_gui.training.plan import describe, idle_share
from tests.models import measured_memory, memory_after_each_step, overrides
from tests.processes import cli
from tools.simulate import synthetic_index, weightless_7b
from tools.workloads import Workload


@pytest.fixture(scope="module")
def seven_b(tmp_path_factory):
    return weightless_7b(tmp_path_factory.mktemp("7b"))


@pytest.fixture(scope="module")
def index(seven_b, tmp_path_factory):
    synthetic_index(seven_b, folder := tmp_path_factory.mktemp("index"), 400)
    return folder


def recipe(model, index, gpus, *more):
    config = load_config(["recipe=video2gui_pretrain", *overrides(model, index, "unused"), *more])
    return Job(config, Machine("cuda", "H100", gpus, min(8, gpus), H100_BYTES))


@pytest.mark.parametrize("trajectories", [400, pytest.param(10_000, marks=pytest.mark.long)])
def test_packs_are_full(seven_b, tmp_path, trajectories):
    synthetic_index(seven_b, tmp_path, trajectories, seed=1)
    assert statistics(tmp_path)["fill"] >= 0.97


def test_the_7b_recipe_on_256_gpus(seven_b, index):
    job = recipe(seven_b, index, 256)
    plan = describe(job, 0.5)
    assert (job.layout.tp, job.layout.pp, job.layout.dp) == (4, 1, 64) and job.layout.recomputed_blocks
    assert 200e9 <= plan["exact"]["tokens"] < 200e9 + 1e7
    assert plan["exact"]["tokens"] / plan["exact"]["steps"] == pytest.approx(8.3e6, 0.1)
    assert plan["estimates"]["fits_in_memory"] and plan["estimates"]["idle_share"] < 0.03 < idle_share(
        job, job.layout, False
    )
    assert not describe(recipe(seven_b, index, 1), 0.5)["estimates"]["fits_in_memory"]


def test_the_first_stage_makes_room_for_the_tower(seven_b, index):
    first, last = recipe(seven_b, index, 64, "parallel.pp=2").layout.stages
    assert first < last and first + last == 28


def test_the_command(seven_b, index):
    result = cli("plan", f"model.path={seven_b}", f"data.path={index}", "train.epochs=2", "--gpus", 8, "--json")
    assert json.loads(result.stdout)["exact"]["tokens"] == 2 * statistics(index)["tokens"]


@pytest.mark.long
def test_six_million_packs_open_quickly(seven_b, tmp_path):
    synthetic_index(seven_b, tmp_path, 400, repeats=11_500)
    script = f"""
import resource, time
from megatron_gui.training.job import *
from megatron_gui.training.config import load_config
def used():
    return time.perf_counter(), int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024
before = used()
config = load_config(["recipe=video2gui_pretrain", *{overrides(seven_b, tmp_path, "unused")}])
job = Job(config, Machine("cuda", "H100", 256, 8, H100_BYTES))
job.hands(job.corpus, job.packs(20_000), job.layout.dp)
job.corpus.heaviest(()), job.corpus.supervised_tokens(job.packs(20_000))
print(job.order.epoch_packs, *(now - then for now, then in zip(used(), before)))
"""
    packs, seconds, memory = map(float, subprocess.check_output([sys.executable, "-c", script]).split())
    print(f"{packs:,.0f} packs: {seconds:.1f} s, {memory / 1e9:.2f} GB")
    assert packs >= 6e6 and memory < 1e9


@pytest.fixture(scope="module")
def bench(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bench")
    assert cli("init", folder / "model", "--preset", "bench").returncode == 0
    work = Workload(folder, 3, [Size(1280, 720), Size(400, 300)])
    build_shards([work.write([work.trajectory(3), work.screen(9)])], folder / "shards", str(folder / "model"), 1536)
    return folder


@pytest.mark.long
@pytest.mark.parametrize(
    "layout", ["", "parallel.tp=2", "parallel.pp=2", "parallel.dp=2", "recompute.tower=8 recompute.decoder=8"]
)
def test_planned_memory_is_within_15_percent(bench, layout):
    config = load_config(
        overrides(bench / "model", bench / "shards", "unused", "train.steps=1", "train.global_batch=2", *layout.split())
    )
    job = Job(config, Machine.at_hand(config, None))
    measured = max(start_ranks(partial(measured_memory, config), job.layout.ranks, False))
    print(f"{job.layout}: planned {job.planner.peak(job.layout) / 2**20:.0f} MiB, measured {measured / 2**20:.0f} MiB")
    assert job.planner.peak(job.layout) == pytest.approx(measured, 0.15)


def test_memory_stays_flat_over_packs_of_mixed_sizes(model, shards):
    live = memory_after_each_step(
        load_config(overrides(model, shards, "unused", "train.epochs=8", "train.global_batch=2"))
    )
    assert len(live) > 20 and max(live[len(live) // 2 :]) <= 1.05 * max(live[: len(live) // 2])
