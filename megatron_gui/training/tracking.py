"""Weights & Biases: one run across restarts. Nothing that goes wrong here stops training."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict
from itertools import islice
from pathlib import Path
from typing import Any

from data_prep.review.drawing import labelled_screens
from data_prep.samples.dialects import get_dialect
from megatron_gui.training.config import Config
from megatron_gui.training.job import Job
from megatron_gui.training.metrics import Row

CONNECT_SECONDS = 30
FINISH_SECONDS = 60


def _wandb() -> Any:
    """Imported only when used, since that takes seconds."""
    os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
    import wandb

    return wandb


class Tracker:
    def __init__(self, config: Config, run_dir: Path, run_id: str, warn: Callable[[str], None]) -> None:
        self._config, self._run_dir, self._warn = config, run_dir, warn
        self._run: Any = None
        mode = config.wandb.mode
        if mode == "online":
            with self._surviving("cannot be reached, so this part of the run is logged offline for `wandb sync`"):
                # A start that times out keeps its id busy, and an offline run with that id would be lost. So ask first.
                if not _wandb().login(verify=True, prompt=False):
                    raise PermissionError("no API key; run `wandb login`")
                online_id, run_id = run_id, f"{run_id}-offline"
                self._start(online_id, "online")
        if mode != "disabled" and self._run is None:
            with self._surviving("could not start; metrics.jsonl has every figure"):
                self._start(run_id, "offline")

    def log(self, row: Row) -> None:
        if self._run:
            with self._surviving(f"did not take step {row['step']}"):
                self._run.log({key: value for key, value in row.items() if isinstance(value, int | float)})

    def log_screenshots(self, job: Job, step: int) -> None:
        """A few labels drawn where the model is taught to point: the quickest way to see a wrong coordinate."""
        if self._run:
            with self._surviving("did not take the screenshots"):
                dialect, packs = get_dialect(job.corpus.manifest.dialect), map(job.corpus.read, job.packs(step)[:4])
                screens = (screen for pack in packs for screen in labelled_screens(pack, job.tokenizer, dialect))
                shown = enumerate(islice(screens, job.config.wandb.screenshots))
                images = {f"labels/{number}": _wandb().Image(image, caption=text) for number, (image, text) in shown}
                self._run.log({"step": step, **images})

    def close(self, failed: bool) -> None:
        if self._run:
            with self._surviving("did not finish cleanly"):
                self._run.finish(exit_code=int(failed))

    def _start(self, run_id: str, mode: Any) -> None:
        wandb, config = _wandb(), self._config
        self._run = wandb.init(
            id=run_id,
            resume="allow",
            mode=mode,
            dir=self._run_dir,
            project=config.wandb.project,
            entity=config.wandb.entity,
            group=config.wandb.group,
            name=config.wandb.name or self._run_dir.name,
            config=asdict(config),
            allow_val_change=True,
            settings=wandb.Settings(
                init_timeout=CONNECT_SECONDS, finish_timeout=FINISH_SECONDS, console="off", silent=True
            ),
        )
        # W&B drops rows whose own step goes back, as after a crash. Ours is an ordinary value, used as the axis.
        self._run.define_metric("*", step_metric="step")

    @contextmanager
    def _surviving(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self._warn(f"W&B {what} ({error})")
