"""Attention in bf16 on the CPU, as matrix products over blocks of queries that fit the cache.

Without AMX, torch's own kernel runs no faster in bf16 than in fp32, and this takes half its time. Scores are rounded
to bf16 before the softmax, as in Transformers' eager attention. Tensors are [count, heads, length, head_size].
"""

from collections.abc import Iterator
from functools import partial
from itertools import product

import torch
from torch import Tensor

from megatron_gui.model.fused import fused

ROWS = 1024  # Queries in a block, over all the heads that share a key head.
Place = tuple[int, int | slice, slice]


@partial(fused, any_width=True)
def _weights(scores: Tensor, scale: float) -> tuple[Tensor, Tensor, Tensor]:
    largest = scores.float().amax(-1, keepdim=True)
    weights = ((scores - largest) * scale).exp()
    return weights.to(scores.dtype), weights.sum(-1, keepdim=True), largest * scale


@partial(fused, any_width=True)
def _weights_backward(scores: Tensor, grad: Tensor, lse: Tensor, mean: Tensor, scale: float) -> tuple[Tensor, Tensor]:
    weights = (scores.float() * scale - lse).exp()
    return weights.to(scores.dtype), (weights * (grad - mean) * scale).to(scores.dtype)


def _blocks(q: Tensor, k: Tensor, causal: bool) -> Iterator[tuple[Place, Place, Tensor]]:
    """A block's place among the queries and among the keys, and its scores: [group * rows, keys]."""
    group = q.shape[1] // k.shape[1]
    rows = max(1, ROWS // group)
    future = q.new_full((rows, rows), -torch.inf).triu(1)
    for number, head, start in product(range(len(k)), range(k.shape[1]), range(0, q.shape[2], rows)):
        queries = number, slice(head * group, (head + 1) * group), slice(start, start + rows)
        keys = number, head, slice(start + rows if causal else None)
        scores = q[queries].flatten(0, 1) @ k[keys].T
        if causal:
            own = scores.shape[1] - start
            scores.view(group, own, -1)[:, :, start:] += future[:own, :own]
        yield queries, keys, scores


def forward(q: Tensor, k: Tensor, v: Tensor, causal: bool) -> tuple[Tensor, Tensor]:
    out, lse = torch.empty_like(q), q.new_empty(q.shape[:3], dtype=torch.float32)
    for queries, keys, scores in _blocks(q, k, causal):
        weights, total, largest = _weights(scores, q.shape[-1] ** -0.5)
        out[queries] = (weights @ v[keys] / total).view_as(out[queries])
        lse[queries] = (largest + total.log()).view_as(lse[queries])
    return out, lse


def backward(
    grad: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, causal: bool
) -> tuple[Tensor, Tensor, Tensor]:
    dq, mean = torch.empty_like(q), (grad.float() * out).sum(-1, keepdim=True)
    dk, dv = (torch.zeros_like(x, dtype=torch.float32) for x in (k, v))
    for queries, keys, scores in _blocks(q, k, causal):
        own_grad, own_q, own_lse, own_mean = (x[queries].flatten(0, 1) for x in (grad, q, lse.unsqueeze(-1), mean))
        weights, d_scores = _weights_backward(scores, own_grad @ v[keys].T, own_lse, own_mean, q.shape[-1] ** -0.5)
        dq[queries] = (d_scores @ k[keys]).view_as(dq[queries])
        dk[keys].add_(d_scores.T @ own_q)
        dv[keys].add_(weights.T @ own_grad)
    return dq, dk.to(k.dtype), dv.to(v.dtype)
