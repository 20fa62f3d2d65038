"""Signals, kills, dead ranks and full disks, on the real executable."""

import os
import random
import signal
import subprocess
import sys
import time
from contextlib import contextmanager, suppress

import psutil
import pytest
import torch

from megatron_gui.parallel.stopping import STOPPED, RunFailed
from megatron_gui.training.checkpoint import list_checkpoints
from tests.models import metrics, overrides, state, train
from tests.processes import EXECUTABLE, free_port, steps_logged, wait_for

KILLS = int(os.environ.get("MEGATRON_GUI_KILLS", 3))
STEPS = 10 * KILLS + 10
RUN = [f"train.steps={STEPS}", "train.global_batch=2", "optim.lr=1e-3", "parallel.dp=2", "checkpoint.every=2"]
pytestmark = pytest.mark.long


@contextmanager
def started(*command):
    process = subprocess.Popen(command, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.fixture(scope="module")
def unbroken(model, shards, tmp_path_factory):
    train(model, shards, run := tmp_path_factory.mktemp("unbroken"), *RUN)
    return run


def assert_ends_the_same(model, shards, run, unbroken):
    rows = train(model, shards, run, *RUN)
    assert [(r["step"], r["batch"], r["loss"]) for r in rows] == [
        (r["step"], r["batch"], r["loss"]) for r in metrics(unbroken)
    ]
    torch.testing.assert_close(state(run), state(unbroken), rtol=0, atol=0)


@pytest.mark.timeout(1500)
def test_kills_at_random_moments(model, shards, unbroken, tmp_path):
    chance, during_saves = random.Random(0), 0
    for kill in range(KILLS):
        goal = steps_logged(tmp_path) + chance.randint(1, 6)
        with started(*EXECUTABLE, "train", *overrides(model, shards, tmp_path, *RUN)):
            wait_for(lambda goal=goal: steps_logged(tmp_path) >= goal)
            if kill % 2:
                time.sleep(chance.uniform(0, 0.2))
            else:
                wait_for(lambda: list(tmp_path.glob("checkpoints/.*.partial")), pause=0.0005)
        during_saves += bool(list(tmp_path.glob("checkpoints/.*.partial")))
        # The save of one step may still be under way while the next two run.
        assert max(list_checkpoints(tmp_path), default=0) >= steps_logged(tmp_path) - 4
    print(f"{during_saves} of {KILLS} kills came during a save")
    assert during_saves
    assert_ends_the_same(model, shards, tmp_path, unbroken)


def test_a_signal_saves_and_stops(model, shards, unbroken, tmp_path):
    with started(*EXECUTABLE, "train", *overrides(model, shards, tmp_path, *RUN, "checkpoint.every=999")) as process:
        wait_for(lambda: steps_logged(tmp_path))
        process.terminate()
        assert process.wait(60) == STOPPED
    assert list(list_checkpoints(tmp_path)) == [steps_logged(tmp_path)] != [STEPS]
    assert_ends_the_same(model, shards, tmp_path, unbroken)


@pytest.mark.parametrize("victim", ["rank", "launcher"])
def test_a_dead_process_ends_the_whole_job(model, shards, tmp_path, victim):
    with started(*EXECUTABLE, "train", *overrides(model, shards, tmp_path, *RUN, "train.steps=100000")) as process:
        wait_for(lambda: steps_logged(tmp_path))
        launcher = psutil.Process(process.pid)
        ranks = [child for child in launcher.children(recursive=True) if child.ppid() != process.pid]
        assert len(ranks) == 2
        (ranks[1] if victim == "rank" else launcher).kill()
        assert process.wait(30) != 0
        wait_for(
            lambda: not any(rank.is_running() and rank.status() != psutil.STATUS_ZOMBIE for rank in ranks), 30, 0.5
        )


def test_joining_the_ranks_of_torchrun(model, shards, unbroken, tmp_path):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    command = [*torchrun, f"--master-port={free_port()}", "-m", "megatron_gui", "train"]
    subprocess.run(
        [*command, *overrides(model, shards, tmp_path, *RUN)], check=True, env=os.environ | {"GLOO_SOCKET_IFNAME": "lo"}
    )
    assert [row["loss"] for row in metrics(tmp_path)] == pytest.approx([row["loss"] for row in metrics(unbroken)], 1e-4)


def test_a_full_disk_fails_the_save_and_keeps_the_last_checkpoint(model, shards, unbroken, tmp_path):
    size = sum(path.stat().st_size for path in max(list_checkpoints(unbroken).values()).iterdir())
    if subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size * 5 // 3}", "tmpfs", tmp_path]).returncode:
        pytest.skip("mounting a small file system needs root")
    try:
        with pytest.raises(RunFailed, match=r"could not save .*step-00000004: .*No space left.*untouched"):
            train(model, shards, tmp_path, *RUN)
        assert [path.name for path in (tmp_path / "checkpoints").iterdir()] == ["step-00000002"]
        subprocess.run(["mount", "-o", "remount,size=100m", tmp_path], check=True)
        assert_ends_the_same(model, shards, tmp_path, unbroken)
    finally:
        subprocess.run(["umount", "--lazy", tmp_path], check=True)
