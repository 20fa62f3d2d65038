"""Open the weights of a Hugging Face folder, of a run, or of one of a run's checkpoints."""

import hashlib
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import torch
from torch import Tensor

from data_prep.errors import InputError
from data_prep.records.stored import Versioned
from data_prep.samples.dialects import History
from data_prep.samples.model_folder import RUN_BASE, RUN_FILE, settings_folder
from data_prep.samples.resize import ResizeRule
from megatron_gui.model.hugging_face import Inventory, add_folder, published_name
from megatron_gui.model.shape import EMBEDDING, HEAD, ModelShape
from megatron_gui.model.store import Patch, Rectangle, Store
from megatron_gui.model.tuning import Tuning
from megatron_gui.training.checkpoint import STATE_FILE, add_checkpoint, list_checkpoints

UNTRAINED = "untrained"


class RunInfo(Versioned):
    """`run.json`. With the `base` folder and one checkpoint, it is a whole model."""

    id: str
    base_model: str
    dialect: str
    history: History = History()
    resize: ResizeRule
    tuning: Tuning
    inventory: Inventory  # Of the source's files, so that an export has the same names and types.
    fixed: dict[str, str]  # What must stay the same for a resumed run to be the same run.
    adjustable: dict[str, str]

    @classmethod
    def read(cls, run: Path) -> "RunInfo":
        if not (run / RUN_FILE).is_file():
            raise InputError(f"{run} is not a training run: it has no {RUN_FILE}")
        return cls.load(run / RUN_FILE)


@dataclass
class Weights:
    folder: Path  # Holds config.json and the tokenizer.
    shape: ModelShape
    inventory: Inventory
    store: Store

    def read(self, name: str, size: tuple[int, ...]) -> Tensor:
        """Some tied models store their head too, as a copy of the embedding."""
        is_copy = self.shape.tied and name == f"{HEAD}.weight"
        return self.store.read(f"{EMBEDDING}.weight" if is_copy else name, size)

    def fingerprint(self) -> str:
        """From the first and last row of every weight: enough to tell two trainings apart, and quick."""
        digest = hashlib.sha256()
        for name, size in self.shape.tensors().items():
            whole = Rectangle.whole(size)
            for row in (0, whole.rows - 1):
                self.store.fill(patch := Patch(name, whole._replace(row=row, rows=1), torch.empty(1, whole.columns)))
                digest.update(patch.values.numpy().tobytes())
        return digest.hexdigest()[:16]


def find_checkpoint(path: Path) -> Path:
    """`path` itself, or the last checkpoint of the run at `path`."""
    if (path / STATE_FILE).is_file():
        return path.resolve()
    RunInfo.read(path)
    if not (checkpoints := list_checkpoints(path)):
        raise InputError(f"{path} has no checkpoint yet")
    return checkpoints[max(checkpoints)].resolve()


def open_checkpoint(checkpoint: Path) -> Weights:
    """As it is stored: with LoRA, the base weights and the adapters apart."""
    base = checkpoint.parent.parent / RUN_BASE
    store = add_checkpoint(Store(checkpoint), checkpoint, "weight")
    if (base / UNTRAINED).is_dir():
        add_folder(store, base / UNTRAINED)
    return Weights(base, ModelShape.read(base), RunInfo.read(base.parent).inventory, store)


def read_trained(run: Path, kind: str = "weight") -> dict[str, Tensor]:
    """The master weights or one of Adam's moments (`exp_avg`, `exp_avg_sq`), whole and in memory, for inspection."""
    checkpoint = find_checkpoint(run)
    store, run = add_checkpoint(Store(checkpoint), checkpoint, kind), checkpoint.parent.parent
    trained = RunInfo.read(run).tuning.trained_tensors(ModelShape.read(run / RUN_BASE))
    return {name: store.read(name, size) for name, size in trained.items()}


def open_weights(path: Path) -> Weights:
    """As a plain model: any adapters are merged in."""
    folder = settings_folder(path)
    if folder != path:
        checkpoint = find_checkpoint(path)
        return _merged(open_checkpoint(checkpoint), RunInfo.read(checkpoint.parent.parent).tuning)
    shape, store = ModelShape.read(folder), Store(folder)
    inventory = add_folder(store, folder)
    found = {published_name(key): info.shape for key, info in inventory.items()}
    for name, size in shape.tensors().items():
        if found.get(name) != size:
            state = f"has shape {found[name]}" if name in found else "is missing"
            raise InputError(f"{name} {state} in {folder}, but its config.json calls for one of shape {size}")
    return Weights(folder, shape, inventory, store)


def _merged(weights: Weights, tuning: Tuning) -> Weights:
    stored, sizes = weights.store, weights.shape.tensors() | tuning.adapter_tensors(weights.shape)

    def merge(module: str) -> Tensor:
        base, a, b = (stored.read(n, sizes[n]) for n in (f"{module}{p}.weight" for p in ("", ".lora_A", ".lora_B")))
        return base.addmm_(b, a, alpha=tuning.lora_alpha / tuning.lora_rank)

    merges = {f"{module}.weight": partial(merge, module) for module in tuning.adapted(weights.shape)}
    weights.store = stored.without(merges)
    for name, load in merges.items():
        weights.store.add(name, Rectangle.whole(sizes[name]), load)
    return weights
