"""A run on one rank, from its last checkpoint to its last step."""

import math
import time
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import chain
from pathlib import Path

from data_prep.shards.pack import Counts
from megatron_gui.loading.corpus import Corpus, PackRef
from megatron_gui.loading.loader import Batch, Loader
from megatron_gui.model.lora import add_new_adapters
from megatron_gui.model.store import Store
from megatron_gui.parallel import stopping
from megatron_gui.parallel.cost import peak_flops
from megatron_gui.parallel.groups import Rank, on_first_rank, process_groups
from megatron_gui.parallel.launch import Seat, given_seat, start_ranks
from megatron_gui.training import run_folder
from megatron_gui.training.checkpoint import Progress, add_checkpoint, read_state
from megatron_gui.training.config import Config
from megatron_gui.training.job import Job, Machine
from megatron_gui.training.metrics import Row, Tally, gather, loss_row
from megatron_gui.training.optimizer import STATE, learning_rates
from megatron_gui.training.report import Report, full_report
from megatron_gui.training.saver import Saver
from megatron_gui.training.self_check import self_check
from megatron_gui.training.trainer import Trainer
from megatron_gui.training.weights import open_checkpoint


def train(config: Config) -> bool:
    """Train or resume. Returns True at the end of the run, and False if it saved and stopped on request."""
    seat = given_seat()
    machine = Machine.at_hand(config, seat)
    if seat:
        return _train_rank(config, machine, seat)
    ranks = Job(config, machine).layout.ranks  # Refuse what cannot work before starting anything.
    return start_ranks(partial(_train_rank, config, machine), ranks, machine.device_type == "cuda")[0]


def _train_rank(config: Config, machine: Machine, seat: Seat) -> bool:
    job = Job(config, machine)
    with (
        process_groups(job.layout, seat, machine.device_type, config.parallel.timeout_minutes) as rank,
        ExitStack() as stack,
    ):
        on_first_rank(lambda: stack.enter_context(run_folder.locked(job.run_dir)))
        checkpoint = on_first_rank(lambda: run_folder.prepare(job))
        progress = read_state(checkpoint).progress if checkpoint else Progress(steps=job.steps)
        if checkpoint and progress.step >= job.steps:
            on_first_rank(lambda: print(f"{job.run_dir} has already reached step {progress.step}; nothing to do"))
            return True
        progress.steps = job.steps
        report = stack.enter_context(full_report(job, progress.step)) if rank.number == 0 else Report()
        trainer = load_trainer(job, rank, checkpoint)
        decoder = trainer.collate.decoder
        report.note(f"{job.layout} on {machine.name}; {job.kernels}; images decoded by {decoder and decoder.name}")
        report.note(
            f"{job.steps} steps of {job.batch_packs} packs" + (f", resuming {checkpoint}" if checkpoint else "")
        )
        if verdict := self_check(job, rank, decoder):
            report.note(verdict)
        return Loop(trainer, progress, report).run()


def load_trainer(job: Job, rank: Rank, checkpoint: Path | None = None) -> Trainer:
    if checkpoint is None:
        weights = run_folder.source_weights(job).store
        add_new_adapters(weights, job.tuning.adapter_tensors(job.shape), job.config.train.seed)
        return Trainer(job, rank, weights)
    trainer = Trainer(job, rank, open_checkpoint(checkpoint).store)
    trainer.optimizer.set_updates(read_state(checkpoint).progress.updates)
    for kind in STATE[1:]:
        moments = add_checkpoint(Store(checkpoint), checkpoint, kind)
        for patch in trainer.optimizer.state(kind):
            moments.fill(patch)
    return trainer


class Loop:
    def __init__(self, trainer: Trainer, progress: Progress, report: Report) -> None:
        self.trainer, self.progress, self.report = trainer, progress, report
        self.job, self.rank, self.config = trainer.job, trainer.rank, trainer.job.config

    def run(self) -> bool:
        job, progress, settings = self.job, self.progress, self.config.checkpoint
        steps = range(progress.step + 1, job.steps + 1)
        with self.loading(steps) as loader, closing(Saver(job.run_dir, settings)) as saver:
            saved = time.monotonic()
            for step in steps:
                tally = self.step(step, loader, save=time.monotonic() - saved > 60 * settings.minutes)
                saver.check()
                if tally.stop or tally.save or step % settings.every == 0 or step == job.steps:
                    self.report.sync()
                    saver.save(self.trainer.optimizer, progress)
                    saved = time.monotonic()
                if tally.stop:
                    break
            if job.steps == 0:
                saver.save(self.trainer.optimizer, progress)
        self.report.note(f"saved step {progress.step} of {job.steps} in {job.run_dir}")
        return progress.step == job.steps

    @contextmanager
    def loading(self, steps: range) -> Iterator[Loader]:
        """A loader for these steps, after a trial pass that changes nothing."""
        trial = self._trial()
        batches = chain([trial], chain.from_iterable(map(self._batches, steps)))
        with closing(Loader(self.trainer.collate, self.rank.device, batches)) as loader:
            self.trainer.run(trial, loader)
            loader.tally()
            yield loader

    def step(self, step: int, loader: Loader, save: bool = False) -> Tally:
        start, progress = time.perf_counter(), self.progress
        (batch, *validation), rates = self._batches(step), learning_rates(self.config.optim, step, self.job.steps)
        losses = self.trainer.run(batch, loader)
        norm = self.trainer.optimizer.step(rates) if batch.packs else None
        tally = gather(self.rank, losses, *loader.tally(), stopping.requested(), save)
        seconds = time.perf_counter() - start

        progress.step, progress.updates = step, self.trainer.optimizer.updates
        progress.tokens += tally.counts.tokens
        row: Row = {"step": step, **loss_row(self.config, batch, tally.losses), "grad_norm": norm, **rates._asdict()}
        row |= self._throughput(tally.counts, seconds)
        row |= {"data_wait_seconds": tally.data_wait_seconds, "peak_memory_gib": tally.peak_memory_gib}
        row["batch"] = f"{zlib.crc32(repr(batch.packs).encode()):08x}"  # Equal where two runs drew the same packs.
        for held_out in validation:
            sums = self.trainer.run(held_out, loader, backward=False)
            row |= loss_row(self.config, held_out, gather(self.rank, sums, *loader.tally()).losses, "val_")
        self.report.step(row)
        if norm is not None:
            self._judge(step, batch, norm)
        return tally

    def _throughput(self, counts: Counts, seconds: float) -> Row:
        peak = peak_flops(self.job.machine.name)
        return {
            "samples": counts.samples,
            "tokens": counts.tokens,
            "computed_tokens": counts.computed_tokens,
            "total_tokens": self.progress.tokens,
            "step_seconds": seconds,
            "tokens_per_second": counts.tokens / seconds,
            "computed_tokens_per_second": counts.computed_tokens / seconds,
            "mfu": peak and self.job.cost.flops(counts) / (seconds * peak * self.job.layout.ranks),
        }

    def _judge(self, step: int, batch: Batch, norm: float) -> None:
        self.progress.bad_steps = bad = 0 if math.isfinite(norm) else self.progress.bad_steps + 1
        if bad:
            names = ", ".join(map(batch.corpus.name, batch.packs))
            self.report.note(f"step {step}: the gradient is not finite, so the update was skipped. Its packs: {names}")
        if bad >= self.config.train.max_bad_steps:
            steps = ",".join(map(str, range(step - bad + 1, step + 1)))
            raise stopping.RunFailed(
                f"the gradient was not finite for {bad} steps in a row, up to step {step}. Resume with "
                f"train.skip_steps=[{steps}] or data.skip_packs=[...], or with a lower "
                "optim.lr and run.allow_changes=true"
            )

    def _batches(self, step: int) -> Iterator[Batch]:
        """The step's batch, then the validation batch if one is due."""
        yield self._dealt(self.job.corpus, self.job.packs(step))
        if self.job.validation and (packs := self.job.validation_packs(step)):
            yield self._dealt(self.job.validation, packs)

    def _dealt(self, corpus: Corpus, packs: list[PackRef]) -> Batch:
        return Batch(corpus, packs, self.job.hands(corpus, packs, self.job.layout.dp)[self.rank.dp] or [None])

    def _trial(self) -> Batch:
        """The heaviest pack on every rank, filling the pipeline, so that a lack of memory shows in the first minute."""
        job = self.job
        own = [job.corpus.heaviest(job.skipped)] * min(job.layout.pp, job.planner.micro_batches(job.layout))
        return Batch(job.corpus, [], own)
