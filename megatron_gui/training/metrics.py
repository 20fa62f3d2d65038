"""What a step measured, added up over ranks, and its line in metrics.jsonl."""

import json
import math
import os
import resource
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch import distributed as dist

from data_prep.jobs.atomic import write_text
from data_prep.records.schema import OBJECTIVES
from data_prep.shards.pack import Counts
from megatron_gui.loading.loader import Batch
from megatron_gui.parallel.groups import Rank
from megatron_gui.training.config import Config
from megatron_gui.training.trainer import token_weights

Row = dict[str, Any]


class Tally(NamedTuple):
    losses: np.ndarray  # Summed over the supervised tokens of each objective.
    counts: Counts
    data_wait_seconds: float  # Of the rank that waited longest.
    peak_memory_gib: float
    stop: bool  # Asked of any rank, so that all stop and save after the same step.
    save: bool


def gather(rank: Rank, losses: Tensor, counts: Counts, waited: float, stop: bool = False, save: bool = False) -> Tally:
    on_gpu = rank.device.type == "cuda"
    memory = torch.cuda.max_memory_allocated() if on_gpu else resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024
    sums = torch.cat([losses, losses.new_tensor(counts) * (rank.tp == rank.pp == 0)])
    largest = losses.new_tensor([waited, memory / 2**30, stop, save])
    dist.all_reduce(sums)
    dist.all_reduce(largest, dist.ReduceOp.MAX)
    total_losses, total_counts = np.split(sums.cpu().numpy(), [len(losses)])
    waited, peak, any_stop, any_save = largest.tolist()
    return Tally(total_losses, Counts(*map(int, total_counts)), waited, peak, bool(any_stop), bool(any_save))


def loss_row(config: Config, batch: Batch, losses: np.ndarray, prefix: str = "") -> Row:
    """An objective that the batch lacks adds nothing to the loss, and has no mean."""
    counts = batch.corpus.supervised_tokens(batch.packs)
    row: Row = {f"{prefix}loss": float(losses @ token_weights(config, batch)) if batch.packs else None}
    for name, total, count in zip(OBJECTIVES, losses, counts, strict=True):
        row[f"{prefix}loss_{name}"] = float(total / count) if count else None
    return row


class MetricsFile:
    """One line a step. Opening it drops the lines after `step`, which the run is about to do again."""

    def __init__(self, path: Path, step: int) -> None:
        lines = path.read_text().splitlines(keepends=True) if path.exists() else []
        write_text(path, "".join(line for line in lines if line.endswith("\n") and json.loads(line)["step"] <= step))
        self._file = path.open("a", buffering=1)

    def write(self, row: Row) -> None:
        finite = {key: None if isinstance(v, float) and not math.isfinite(v) else v for key, v in row.items()}
        self._file.write(json.dumps(finite) + "\n")

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()
