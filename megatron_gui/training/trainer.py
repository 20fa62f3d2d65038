"""One rank's model and optimizer, and the training step."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import torch
from megatron.core.distributed import DistributedDataParallel, DistributedDataParallelConfig, finalize_model_grads
from megatron.core.pipeline_parallel import get_forward_backward_func
from torch import Tensor

from data_prep.jobs.pool import available_cores
from data_prep.records.schema import OBJECTIVES
from megatron_gui.loading.collate import Collator
from megatron_gui.loading.decoding import make_decoder
from megatron_gui.loading.loader import Batch
from megatron_gui.model.batch import MicroBatch, to_device
from megatron_gui.model.build import build_model
from megatron_gui.model.fused import compiling
from megatron_gui.model.store import Store
from megatron_gui.parallel.groups import Rank
from megatron_gui.training.config import Config
from megatron_gui.training.job import Job
from megatron_gui.training.optimizer import Optimizer


def token_weights(config: Config, batch: Batch) -> np.ndarray:
    """What one supervised token of each objective weighs in the loss. The index gives the global batch's counts."""
    counts = batch.corpus.supervised_tokens(batch.packs)
    weights = np.array([getattr(config.objectives, name) for name in OBJECTIVES])
    return weights / np.maximum(1, counts if config.loss.normalize == "objective" else counts.sum())


class Trainer:
    def __init__(self, job: Job, rank: Rank, weights: Store) -> None:
        self.job, self.rank = job, rank
        config, layout, kernels = job.config, job.layout, job.kernels
        model, placements = build_model(job.shape, layout, rank.pp, rank.device, kernels, job.tuning, weights)
        overlap = config.parallel.overlap and layout.dp > 1
        sharding = DistributedDataParallelConfig(
            use_distributed_optimizer=True,
            grad_reduce_in_fp32=True,
            overlap_grad_reduce=overlap,
            overlap_param_gather=overlap,
        )
        self.model = DistributedDataParallel(model.config, sharding, model)
        model.config.no_sync_func = self.model.no_sync
        model.config.finalize_model_grads_func = _sum_gradients
        self.optimizer = Optimizer(self.model, placements, config.optim)
        for patch in self.optimizer.state("weight"):  # The master weights start from the file's full precision.
            weights.fill(patch)

        threads = config.data.threads or min(8, max(1, available_cores() // job.machine.ranks_per_node))
        decoder = make_decoder(config.data.decoder, threads, rank.device) if rank.pp == 0 else None
        self.collate = Collator(
            job.shape, kernels.attention, decoder, rank.tp, layout.tp, kernels.token_multiple(layout.tp)
        )

    def run(self, batch: Batch, loader: Iterator[MicroBatch], backward: bool = True) -> Tensor:
        """Pass this rank's micro-batches through the pipeline, and leave the global batch's gradient in the model.

        Returns this rank's share of the summed loss of each objective.
        """
        weights = to_device(torch.tensor(token_weights(self.job.config, batch), dtype=torch.float32), self.rank.device)
        sums = torch.zeros(len(OBJECTIVES), dtype=torch.float64, device=self.rank.device)

        def forward(micro_batches: Iterator[MicroBatch], model: Any) -> tuple[Tensor, Callable[[Tensor], Any]]:
            micro = next(micro_batches)

            def loss(token_losses: Tensor) -> tuple[Tensor, int, None]:
                sums.index_add_(0, micro.objectives, token_losses.detach().double())
                return (token_losses * weights[micro.objectives]).sum(), 0, None

            return model(micro), loss

        if backward:
            self.model.zero_grad_buffer()
        with torch.set_grad_enabled(backward), compiling(self.job.kernels.compiled):
            get_forward_backward_func()(
                forward_step_func=forward,
                data_iterator=loader,
                model=self.model,
                num_microbatches=len(batch.own),
                forward_only=not backward,
                seq_length=self.job.corpus.manifest.seq_len,  # Unused: the stages tell each other every shape.
                micro_batch_size=1,
            )
        return sums if self.rank.tp == 0 else torch.zeros_like(sums)


def _sum_gradients(chunks: list[DistributedDataParallel], _tokens: Tensor, **options: Any) -> None:
    """Sum over ranks, without Megatron's division by a token count: every token already has its weight."""
    finalize_model_grads(chunks, None, **options)
