"""The text embedding. Each tensor-parallel rank holds a part of the vocabulary."""

from typing import Any

import torch
from megatron.core import tensor_parallel
from torch import Tensor, nn
from torch import distributed as dist

from megatron_gui.model import gradients


class Lookup(torch.autograd.Function):
    """Zeros for a row that another rank holds. Backward touches only the rows that were read."""

    @staticmethod
    def forward(ctx: Any, weight: Tensor, rows: Tensor) -> Tensor:
        ctx.weight, ctx.rows = weight, rows.clamp(0, len(weight) - 1)
        ctx.held = (ctx.rows == rows).unsqueeze(1)
        return weight.index_select(0, ctx.rows) * ctx.held

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        gradients.buffer(ctx.weight).index_add_(0, ctx.rows, grad.float() * ctx.held)
        return gradients.already_added(ctx.weight), None


class Embedding(nn.Module):
    def __init__(self, weight: nn.Parameter, group: dist.ProcessGroup) -> None:
        super().__init__()
        self.weight, self.group = weight, group

    def forward(self, ids: Tensor) -> Tensor:
        own = Lookup.apply(self.weight, ids - self.group.rank() * len(self.weight))
        return tensor_parallel.reduce_from_tensor_model_parallel_region(own, group=self.group)
