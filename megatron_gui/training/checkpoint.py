"""The checkpoint format: each rank's master weights and Adam moments, as rectangles of Hugging Face tensors.

No pickle, nothing of Megatron's, and nothing of the layout: any later layout or version reads it through a `Store`.
"""

import re
from collections.abc import Iterable
from functools import partial
from pathlib import Path

from pydantic import BaseModel
from torch import Tensor

from data_prep.records.stored import Versioned
from data_prep.samples.model_folder import CHECKPOINTS
from megatron_gui.model.store import Patch, Rectangle, Store, open_safetensors

STATE_FILE = "checkpoint.json"
_KEY = re.compile(r"(\w+)/(.+)@(\d+),(\d+)")


class Progress(BaseModel):
    """All that a run must remember besides its tensors. The data's position is the step alone."""

    step: int = 0
    steps: int
    updates: int = 0  # Fewer than `step` when some were skipped.
    bad_steps: int = 0  # In a row.
    tokens: int = 0


class CheckpointState(Versioned):
    progress: Progress
    files: list[str]


def checkpoint_path(run: Path, step: int) -> Path:
    return run / CHECKPOINTS / f"step-{step:08d}"


def list_checkpoints(run: Path) -> dict[int, Path]:
    """Oldest first. A folder gets such a name only once it is whole."""
    paths = sorted((run / CHECKPOINTS).glob("step-" + "[0-9]" * 8))
    return {int(path.name.removeprefix("step-")): path for path in paths}


def snapshot(kind: str, patches: Iterable[Patch]) -> dict[str, Tensor]:
    """Copies in host memory, by their keys in a rank's file."""
    return {
        f"{kind}/{name}@{place.row},{place.column}": values.to("cpu", copy=True).contiguous()
        for name, place, values in patches
    }


def read_state(checkpoint: Path) -> CheckpointState:
    return CheckpointState.load(checkpoint / STATE_FILE)


def add_checkpoint(store: Store, checkpoint: Path, kind: str) -> Store:
    for file in (open_safetensors(checkpoint / name) for name in read_state(checkpoint).files):
        for key in file.keys():  # noqa: SIM118
            if (match := _KEY.fullmatch(key)) and match[1] == kind:
                place = Rectangle(int(match[3]), int(match[4]), *file.get_slice(key).get_shape())
                store.add(match[2], place, partial(file.get_tensor, key))
    return store
