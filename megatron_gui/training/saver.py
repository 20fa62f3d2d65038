"""Write checkpoints in the background, make each visible only when whole, and prune old ones after that."""

import shutil
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

from safetensors import SafetensorError
from torch import Tensor
from torch import distributed as dist

from data_prep.jobs.atomic import flush_to_disk, partial_path, write_json
from megatron_gui.model.store import write_safetensors
from megatron_gui.parallel.stopping import RunFailed
from megatron_gui.training.checkpoint import (
    STATE_FILE,
    CheckpointState,
    Progress,
    checkpoint_path,
    list_checkpoints,
    snapshot,
)
from megatron_gui.training.config import CheckpointConfig
from megatron_gui.training.optimizer import STATE, Optimizer


class Saver:
    def __init__(self, run: Path, config: CheckpointConfig) -> None:
        self._run, self._config = run, config
        self._group: Any = dist.new_group(backend="gloo")  # Its own: the step uses the others at the same time.
        self._thread = ThreadPoolExecutor(1)
        self._pending: Future[None] | None = None

    def save(self, optimizer: Optimizer, progress: Progress) -> None:
        """Returns once the state is copied to host memory."""
        self.close()
        tensors: dict[str, Tensor] = {}
        for kind in STATE:
            tensors |= snapshot(kind, optimizer.state(kind, primary_only=True))
        self._pending = self._thread.submit(self._write, tensors, progress.model_copy())

    def check(self) -> None:
        """Raise now if the save under way has failed."""
        if self._pending and self._pending.done():
            self.close()

    def close(self) -> None:
        """Wait for the save under way."""
        pending, self._pending = self._pending, None
        if pending:
            pending.result()

    def _write(self, tensors: dict[str, Tensor], progress: Progress) -> None:
        final, first = checkpoint_path(self._run, progress.step), dist.get_rank() == 0
        partial = partial_path(final)
        files = [f"rank-{rank:05d}.safetensors" for rank in range(dist.get_world_size())]

        def write_part() -> None:
            partial.mkdir(parents=True, exist_ok=True)
            write_safetensors(partial / files[dist.get_rank()], tensors)

        def commit() -> None:
            if first:
                write_json(partial / STATE_FILE, CheckpointState(progress=progress, files=files).model_dump())
                flush_to_disk(partial)
                partial.rename(final)  # This fails rather than replace a finished checkpoint.
                flush_to_disk(final.parent)

        if problem := self._together(write_part) or self._together(commit):
            shutil.rmtree(partial, ignore_errors=True)
            raise RunFailed(
                f"could not save {final}: {problem}. Earlier checkpoints are untouched; free some space or fix the "
                "cause, then run the same command again"
            )
        if first:
            self._prune()

    def _together(self, action: Callable[[], None]) -> str | None:
        """The first problem that any rank met."""
        problem = None
        try:
            action()
        except (OSError, SafetensorError) as error:
            problem = str(error)
        problems: list[Any] = [None] * dist.get_world_size()
        dist.all_gather_object(problems, problem, self._group)
        return next(filter(None, problems), None)

    def _prune(self) -> None:
        every = self._config.keep_every
        for step, path in list(list_checkpoints(self._run).items())[: -self._config.keep]:
            if not every or step % every:
                shutil.rmtree(path.rename(partial_path(path)))  # A half-deleted one must not look whole.
