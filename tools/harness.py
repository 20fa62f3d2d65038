"""Drive the real training loop on one rank, step by step and without checkpoints, to measure it."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from megatron_gui.parallel.groups import process_groups
from megatron_gui.parallel.launch import Seat
from megatron_gui.training.checkpoint import Progress
from megatron_gui.training.config import load_config
from megatron_gui.training.job import Job, Machine
from megatron_gui.training.loop import Loop, load_trainer
from megatron_gui.training.metrics import Row
from megatron_gui.training.report import Report
from megatron_gui.training.self_check import self_check
from megatron_gui.training.trainer import Trainer


class Recorder(Report):
    def __init__(self) -> None:
        self.rows: list[Row] = []

    def step(self, row: Row) -> None:
        self.rows.append(row)


def make_job(model: Path, shards: Path, *overrides: str) -> Job:
    paths = [f"model.path={model}", f"data.path={shards}", "run.dir=unused", "parallel.dp=1", "train.steps=1"]
    config = load_config([*paths, *overrides])
    return Job(config, Machine.at_hand(config, None))


@contextmanager
def one_rank(job: Job) -> Iterator[Trainer]:
    with process_groups(job.layout, Seat(), job.machine.device_type) as rank:
        trainer = load_trainer(job, rank)
        decoder = trainer.collate.decoder
        print(f"{job.layout} on {job.machine.name}; {job.kernels}; images decoded by {decoder and decoder.name}")
        print(self_check(job, rank, decoder) or "eager CPU kernels need no self-check", flush=True)
        yield trainer


def run_steps(trainer: Trainer, job: Job) -> list[Row]:
    """All steps of `job`, which may have other data than the trainer was built with."""
    trainer.job, recorder, steps = job, Recorder(), range(1, job.steps + 1)
    loop = Loop(trainer, Progress(steps=job.steps), recorder)
    with loop.loading(steps) as loader:
        for step in steps:
            loop.step(step, loader)
    return recorder.rows
