"""The tower's window attention with its rotary embedding, as one Triton kernel each way.

A window fits one tile, so its softmax takes one pass, and backward works it out again from the projections alone.
FlashAttention's tiles are mostly empty at this size. The rotary embedding pairs the two halves of a head, so the
kernels hold each half as a tile of its own.
"""

from typing import Any

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _places(
    starts: tl.tensor, ROWS: tl.constexpr, HEADS: tl.constexpr, HALF: tl.constexpr, COLUMNS: tl.constexpr
) -> tl.tuple:
    """For this program's window and head: the offsets in qkv, in the output and in the angles, and which exist."""
    window, head = tl.program_id(0) // HEADS, tl.program_id(0) % HEADS
    rows, columns = tl.load(starts + window).to(tl.int64) + tl.arange(0, ROWS), tl.arange(0, COLUMNS)[None, :]
    real, within = rows < tl.load(starts + window + 1), head * 2 * HALF + columns
    rows = rows[:, None]
    mask = real[:, None] & (columns < HALF)
    return rows * 6 * HEADS * HALF + within, rows * 2 * HEADS * HALF + within, rows * HALF + columns, mask, real


@triton.jit
def _load(at: tl.tensor, mask: tl.tensor, HALF: tl.constexpr) -> tl.tuple:
    return tl.load(at, mask, 0.0), tl.load(at + HALF, mask, 0.0)


@triton.jit
def _store(at: tl.tensor, halves: tl.tuple, mask: tl.tensor, HALF: tl.constexpr) -> None:
    tl.store(at, halves[0], mask)
    tl.store(at + HALF, halves[1], mask)


@triton.jit
def _rotate(x: tl.tuple, cos: tl.tensor, sin: tl.tensor, dtype: tl.constexpr) -> tl.tuple:
    return (x[0] * cos - x[1] * sin).to(dtype), (x[1] * cos + x[0] * sin).to(dtype)


@triton.jit
def _pairs(a: tl.tuple, b: tl.tuple) -> tl.tensor:
    return tl.dot(a[1], tl.trans(b[1]), tl.dot(a[0], tl.trans(b[0])))


@triton.jit
def _mix(weights: tl.tensor, x: tl.tuple) -> tl.tuple:
    return tl.dot(weights, x[0]), tl.dot(weights, x[1])


@triton.jit
def _softmax(q: tl.tuple, k: tl.tuple, real: tl.tensor, SCALE: tl.constexpr) -> tl.tensor:
    scores = tl.where(real[None, :], _pairs(q, k) * SCALE, float("-inf"))
    weights = tl.exp(scores - tl.max(scores, 1)[:, None])
    return weights / tl.sum(weights, 1)[:, None]


@triton.jit
def _kernel(
    qkv: tl.tensor,
    cosines: tl.tensor,
    sines: tl.tensor,
    starts: tl.tensor,
    out: tl.tensor,
    grad_qkv: tl.tensor,
    ROWS: tl.constexpr,
    HEADS: tl.constexpr,
    HALF: tl.constexpr,
    COLUMNS: tl.constexpr,
    SCALE: tl.constexpr,
) -> None:
    """Without `grad_qkv` it writes `out`. With it, `out` is the output's gradient."""
    at, out_at, angle_at, mask, real = _places(starts, ROWS, HEADS, HALF, COLUMNS)
    width: tl.constexpr = 2 * HEADS * HALF
    dtype: tl.constexpr = qkv.dtype.element_ty
    cos, sin = tl.load(cosines + angle_at, mask, 0.0), tl.load(sines + angle_at, mask, 0.0)
    q = _rotate(_load(qkv + at, mask, HALF), cos, sin, dtype)
    k = _rotate(_load(qkv + at + width, mask, HALF), cos, sin, dtype)
    v = _load(qkv + at + 2 * width, mask, HALF)
    weights = _softmax(q, k, real, SCALE)
    if grad_qkv is None:
        _store(out + out_at, _mix(weights.to(dtype), v), mask, HALF)
    else:
        grad = _load(out + out_at, mask, HALF)
        _store(grad_qkv + at + 2 * width, _mix(tl.trans(weights.to(dtype)), grad), mask, HALF)
        d_weights = _pairs(grad, v)
        d_scores = (weights * (d_weights - tl.sum(weights * d_weights, 1)[:, None]) * SCALE).to(dtype)
        _store(grad_qkv + at, _rotate(_mix(d_scores, k), cos, -sin, dtype), mask, HALF)
        _store(grad_qkv + at + width, _rotate(_mix(tl.trans(d_scores), q), cos, -sin, dtype), mask, HALF)


def _launch(
    qkv: Tensor, cos: Tensor, sin: Tensor, starts: Tensor, out: Tensor, grad_qkv: Tensor | None, rows: int
) -> None:
    heads, half = out.shape[1], out.shape[2] // 2
    tile_rows, tile_columns = (max(16, triton.next_power_of_2(size)) for size in (rows, half))
    sizes = (tile_rows, heads, half, tile_columns, (2 * half) ** -0.5)
    _kernel[((len(starts) - 1) * heads,)](qkv, cos, sin, starts, out, grad_qkv, *sizes, **OPTIONS)


OPTIONS: dict[str, int] = {}  # For Triton, such as num_warps. Not yet tuned.


class WindowAttend(torch.autograd.Function):
    """[tokens, 3 * heads, head_size] to [tokens, heads, head_size]. No window has more than `rows` tokens."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, cos: Tensor, sin: Tensor, starts: Tensor, rows: int) -> Tensor:
        qkv, cos, sin, ctx.rows = qkv.contiguous(), cos.contiguous(), sin.contiguous(), rows
        ctx.save_for_backward(qkv, cos, sin, starts)
        out = qkv.new_empty(len(qkv), qkv.shape[1] // 3, qkv.shape[2])
        _launch(qkv, cos, sin, starts, out, None, rows)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None, None]:
        qkv, cos, sin, starts = ctx.saved_tensors
        _launch(qkv, cos, sin, starts, grad.contiguous(), grad_qkv := torch.empty_like(qkv), ctx.rows)
        return grad_qkv, None, None, None, None
