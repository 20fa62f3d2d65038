"""The small model and data that tests share, and short ways to train them and read the result."""

import gc
import json
from contextlib import contextmanager

import pytest

from data_prep.records.geometry import Size
from data_prep.records.schema import Chat, Message
from data_prep.shards.build import build_shards
from tools.workloads import Workload

SIZES = [Size(170, 120), Size(90, 200), Size(140, 140)]


def make_model(folder, seed=0, **decoder):
    """Both kinds of tower block, a tower FFN that needs padding, and grouped key-value heads."""
    from megatron_gui.model.presets import QWEN_PIXELS, Preset, decoder_config, init_model, tower_config

    preset = Preset(
        decoder_config(4, 96, 80, (8, 4), 640, [2, 3, 1], theta=100.0) | decoder,
        tower_config(3, 32, 52, 2, full=[1]),
        QWEN_PIXELS | {"max_pixels": 290 * 28 * 28},
    )
    init_model(folder, preset, seed)
    return folder


def chat(id, *texts, images=()):
    roles = ["user", "assistant"] * len(texts)
    return Chat(
        id=id, images=list(images), messages=[Message(role=r, content=t) for r, t in zip(roles, texts, strict=False)]
    )


def make_mixed_shards(folder, model, seed=1):
    work = Workload(folder / "records", seed, SIZES, "png")
    records = [work.trajectory(3, grounded=0.7, thought_words=4), work.screen(3), work.screen(18), work.trajectory(1)]
    pair = [work.screenshot(SIZES[0]), work.screenshot(SIZES[1])]
    records += [chat(f"pair{n}", f"<image><image>{work.words(3)}", work.words(n), images=pair) for n in (1, 40)]
    records += [chat(f"text{n}", work.words(6), "yes", "and?", " ".join(["the"] * n)) for n in (425, 430, 3)]
    build_shards([work.write(records)], folder / "shards", str(model), seq_len=512)
    return folder / "shards"


def overrides(model, shards, run, *more):
    return [
        f"model.path={model}",
        f"data.path={shards}",
        f"run.dir={run}",
        "wandb.mode=disabled",
        "data.decoder=torchvision",
        *more,
    ]


def train(model, shards, run, *more):
    from megatron_gui.training import loop
    from megatron_gui.training.config import load_config

    loop.train(load_config(overrides(model, shards, run, *more)))
    return metrics(run)


def metrics(run):
    return [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]


def state(run, kind="weight"):
    """Every trained tensor of the last checkpoint."""
    from megatron_gui.training.weights import read_trained

    return read_trained(run, kind)


def one_step_gradients(model, shards, run, *more):
    """With no momentum and no clipping, Adam's first moment after one step over all the data is its gradient."""
    (row,) = train(
        model, shards, run, "train.epochs=1", "train.global_batch=1000", "optim.beta1=0", "optim.clip=0", *more
    )
    return row, state(run, "exp_avg")


def assert_same_run(rows, expected):
    assert [row["step"] for row in rows] == [row["step"] for row in expected]
    for key in ("batch", "samples", "tokens", "computed_tokens"):
        assert [row[key] for row in rows] == [row[key] for row in expected]
    keys = ("loss", "loss_ground", "loss_action", "loss_traj", "loss_chat", "grad_norm")
    found, wanted = ([row[key] or 0.0 for row in side for key in keys] for side in (rows, expected))
    print(f"largest difference {max(abs(a / b - 1) for a, b in zip(found, wanted, strict=True) if b):.1e}")
    assert found == pytest.approx(wanted, 1e-4)


@contextmanager
def rank_of(config, seat):
    from megatron_gui.parallel.groups import process_groups
    from megatron_gui.training.job import Job, Machine
    from megatron_gui.training.loop import load_trainer

    job = Job(config, Machine.at_hand(config, seat))
    with process_groups(job.layout, seat, "cpu") as rank:
        yield job, load_trainer(job, rank)


def replicated_weights(config, seat):
    """Train on this rank, and return the bytes of each weight that every tensor-parallel rank holds whole."""
    from tools.harness import run_steps

    with rank_of(config, seat) as (job, trainer):
        run_steps(trainer, job)
        weights = trainer.model.module.named_parameters()
        return {name: w.detach().numpy().tobytes() for name, w in weights if "tower" in name or "norm" in name}


def measured_memory(config, seat):
    from tools.harness import run_steps
    from tools.peak_memory import peak_memory

    with peak_memory() as peak, rank_of(config, seat) as (job, trainer):
        run_steps(trainer, job)
    return peak.bytes


def memory_after_each_step(config):
    """The bytes of the tensors that Python holds, beyond those that it held before."""
    import torch

    from megatron_gui.parallel.launch import Seat
    from megatron_gui.training.checkpoint import Progress
    from megatron_gui.training.loop import Loop
    from megatron_gui.training.report import Report

    def held():
        return sum(item.nbytes for item in gc.get_objects() if type(item) is torch.Tensor and not item.is_meta)

    gc.collect()
    before, live = held(), []
    with rank_of(config, Seat()) as (job, trainer):
        loop, steps = Loop(trainer, Progress(steps=job.steps), Report()), range(1, job.steps + 1)
        with loop.loading(steps) as loader:
            for step in steps:
                loop.step(step, loader)
                live.append(held() - before)
    return live


def self_check_errors(config, seat):
    from megatron_gui.training.self_check import kernel_errors

    with rank_of(config, seat) as (job, trainer):
        return kernel_errors(job.shape, job.layout.tp, trainer.rank, job.kernels)
