"""Attention over shared prefixes, with no copy of a prefix for each of its branches.

Every segment first attends to itself. The branches, which lie together at the end of the pack, then attend to their
prefixes with no mask at all, all branches of one prefix in one segment. The two results are weighted by their softmax
denominators, which gives exactly the softmax over both sets of keys.
"""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from megatron_gui.model.segments import Segments


@dataclass
class Context:
    first_row: int  # The queries are all rows from this one on.
    key_rows: Tensor
    segments: Segments  # Query lengths count each head that shares a key head: see `_fold`.


@dataclass
class AttentionPlan:
    own: Segments
    context: Context | None = None


def _fold(x: Tensor, kv_heads: int) -> Tensor:
    """[tokens, heads, size] to [tokens * group, kv_heads, size]. Unmasked, a group's heads are just more queries.

    Short branches then fill the kernel's tiles, and it makes no gradient of the long prefix for each query head.
    """
    return x.unflatten(1, (kv_heads, -1)).transpose(1, 2).flatten(0, 1).contiguous()


def _unfold(x: Tensor, heads: int) -> Tensor:
    return x.unflatten(0, (-1, heads // x.shape[1])).transpose(1, 2).flatten(1, 2)


class Attend(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, q: Tensor, k: Tensor, v: Tensor, plan: AttentionPlan) -> Tensor:
        out, lse = plan.own.forward(q, k, v)
        if context := plan.context:
            tail, heads, kv_heads = slice(context.first_row, None), q.shape[1], k.shape[1]
            keys, values = (x.index_select(0, context.key_rows) for x in (k, v))
            other, other_lse = context.segments.forward(_fold(q[tail], kv_heads), keys, values)
            other_lse = _unfold(other_lse.T, heads).T
            share = torch.sigmoid(other_lse - lse[:, tail]).T.unsqueeze(-1)
            out[tail] = torch.lerp(out[tail].float(), _unfold(other, heads).float(), share)
            lse[:, tail] = torch.logaddexp(lse[:, tail], other_lse)
        ctx.plan = plan
        ctx.save_for_backward(q, k, v, out, lse)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        q, k, v, out, lse = ctx.saved_tensors
        grad = grad.contiguous()
        dq, dk, dv = ctx.plan.own.backward(grad, q, k, v, out, lse)
        if context := ctx.plan.context:
            tail = slice(context.first_row, None)
            tail_grad, tail_q, tail_out, tail_lse = (_fold(x[tail], k.shape[1]) for x in (grad, q, out, lse.T))
            keys, values = (x.index_select(0, context.key_rows) for x in (k, v))
            more_dq, more_dk, more_dv = context.segments.backward(tail_grad, tail_q, keys, values, tail_out, tail_lse.T)
            dq[tail] += _unfold(more_dq, q.shape[1])
            dk.index_add_(0, context.key_rows, more_dk)
            dv.index_add_(0, context.key_rows, more_dv)
        return dq, dk, dv, None
