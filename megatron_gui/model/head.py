"""The output head and its cross-entropy: on supervised positions only, a chunk of logits at a time."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn
from torch import distributed as dist

from megatron_gui.model.fused import fused
from megatron_gui.model.shape import HEAD_CHUNK


@fused
def _statistics(logits: Tensor, targets: Tensor) -> tuple[Tensor, Tensor]:
    """This rank's log denominator, and the target's logit or zero where another rank holds it."""
    wide, vocab = logits.float(), logits.shape[1]
    chosen = wide.gather(1, targets.clamp(0, vocab - 1)) * ((targets >= 0) & (targets < vocab))
    return wide.logsumexp(1, keepdim=True), chosen


@fused
def _logit_grads(logits: Tensor, targets: Tensor, lse: Tensor, grad: Tensor) -> Tensor:
    is_target = torch.arange(logits.shape[1], device=logits.device) == targets
    return (((logits.float() - lse).exp() - is_target.float()) * grad).to(logits.dtype)


def _chunks(rows: int) -> Iterator[slice]:
    return (slice(start, start + HEAD_CHUNK) for start in range(0, rows, HEAD_CHUNK))


class CrossEntropy(torch.autograd.Function):
    """Each rank holds a part of the vocabulary, and returns its part of the hidden states' gradient."""

    @staticmethod
    def forward(ctx: Any, hidden: Tensor, weight: Tensor, targets: Tensor, group: dist.ProcessGroup) -> Tensor:
        targets = (targets - group.rank() * len(weight)).unsqueeze(1)
        own = hidden.new_empty(2, len(hidden), 1, dtype=torch.float32)
        for rows in _chunks(len(hidden)):
            own[0, rows], own[1, rows] = _statistics(hidden[rows] @ weight.T, targets[rows])
        lse, chosen = own
        if group.size() > 1 and len(hidden):
            everyone = own.new_empty(group.size(), *own.shape)
            dist.all_gather_into_tensor(everyone.flatten(0, 1), own, group)
            lse, chosen = everyone[:, 0].logsumexp(0), everyone[:, 1].sum(0)
        ctx.save_for_backward(hidden, weight, targets, lse)
        return (lse - chosen).squeeze(1)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor | None, None, None]:
        hidden, weight, targets, lse = ctx.saved_tensors
        grad_hidden, grad_weight = torch.empty_like(hidden), None
        for rows in _chunks(len(hidden)):
            grad_logits = _logit_grads(hidden[rows] @ weight.T, targets[rows], lse[rows], grad[rows, None])
            grad_hidden[rows] = grad_logits @ weight
            if ctx.needs_input_grad[1]:
                part = grad_logits.T @ hidden[rows]
                grad_weight = part if grad_weight is None else grad_weight.float().add_(part)
        if ctx.needs_input_grad[1] and grad_weight is None:
            grad_weight = torch.zeros_like(weight)
        return grad_hidden, grad_weight, None, None


class Head(nn.Module):
    """A module of its own, because Megatron waits for a weight's all-gather in its module's forward hook."""

    def __init__(self, weight: nn.Parameter, group: dist.ProcessGroup) -> None:
        super().__init__()
        self.weight, self.group = weight, group

    def forward(self, hidden: Tensor, targets: Tensor) -> Tensor:
        return CrossEntropy.apply(hidden, self.weight, targets, self.group)
