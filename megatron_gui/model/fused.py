"""Norm, rotary and SwiGLU, each one kernel forward and one backward under torch.compile.

The backward formulas are written out, so each operation keeps only its input, compiled or not.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, wraps
from typing import Any, TypeVar, cast

import torch
from torch import Tensor
from torch.nn import functional

Kernel = TypeVar("Kernel", bound=Callable[..., Any])
_compiling = False


@contextmanager
def compiling(enabled: bool) -> Iterator[None]:
    global _compiling
    before, _compiling = _compiling, enabled
    try:
        yield
    finally:
        _compiling = before


def is_compiling() -> bool:
    return _compiling


def fused(function: Kernel, any_width: bool = False) -> Kernel:
    """Matrices are [tokens, ...]. That first size is left open, so no pack causes another compilation."""
    compiled = cache(lambda: torch.compile(function, dynamic=any_width, fullgraph=True))

    @wraps(function)
    def call(*arguments: Any) -> Any:
        if not _compiling:
            return function(*arguments)
        plain = [a.detach().contiguous() if isinstance(a, Tensor) else a for a in arguments]
        for argument in plain:
            if isinstance(argument, Tensor) and argument.ndim > 1 and not any_width:
                torch._dynamo.maybe_mark_dynamic(argument, 0)
        return compiled()(*plain)

    return cast(Kernel, call)


@fused
def _norm(x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    wide = x.float()
    scale = torch.rsqrt(wide.square().mean(-1, keepdim=True) + eps)
    return (wide * scale * weight).to(x.dtype), scale


@fused
def _norm_backward(grad: Tensor, x: Tensor, weight: Tensor, scale: Tensor) -> tuple[Tensor, Tensor]:
    unit, wide = x * scale, grad.float()
    weighted = wide * weight
    grad_x = (weighted - unit * (weighted * unit).mean(-1, keepdim=True)) * scale
    return grad_x.to(x.dtype), (wide * unit).sum(0).to(weight.dtype)


class RmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor, eps: float) -> Tensor:  # [tokens, width]
        out, scale = _norm(x, weight, eps)
        ctx.save_for_backward(x, weight, scale)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        return *_norm_backward(grad, *ctx.saved_tensors), None


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Tensor:  # [tokens, heads, head_size], [tokens, 1, head_size / 2]
    first, second = x.chunk(2, -1)
    return torch.cat([first * cos - second * sin, second * cos + first * sin], -1).to(x.dtype)


@fused
def _split_and_rotate(qkv: Tensor, cos: Tensor, sin: Tensor, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
    q, k, v = qkv.split([qkv.shape[1] - 2 * kv_heads, kv_heads, kv_heads], 1)
    return _rotate(q, cos, sin), _rotate(k, cos, sin), v.contiguous()


@fused
def _rotate_back_and_join(q: Tensor, k: Tensor, v: Tensor, cos: Tensor, sin: Tensor) -> Tensor:
    return torch.cat([_rotate(q, cos, -sin), _rotate(k, cos, -sin), v], 1)


class Rotary(torch.autograd.Function):
    """[tokens, heads + 2 * kv_heads, head_size] to rotated queries, rotated keys, and values."""

    @staticmethod
    def forward(ctx: Any, qkv: Tensor, cos: Tensor, sin: Tensor, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
        ctx.save_for_backward(cos, sin)
        return _split_and_rotate(qkv, cos, sin, kv_heads)

    @staticmethod
    def backward(ctx: Any, *grads: Tensor) -> tuple[Tensor, None, None, None]:
        return _rotate_back_and_join(*grads, *ctx.saved_tensors), None, None, None


@fused
def _swiglu(gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return functional.silu(gate) * up


@fused
def _swiglu_backward(grad: Tensor, gate_up: Tensor) -> Tensor:
    gate, up = gate_up.chunk(2, -1)
    return torch.cat([torch.ops.aten.silu_backward(grad * up, gate), grad * functional.silu(gate)], -1)


class SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, gate_up: Tensor) -> Tensor:  # [tokens, 2 * ffn]
        ctx.save_for_backward(gate_up)
        return _swiglu(gate_up)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> Tensor:
        return _swiglu_backward(grad, *ctx.saved_tensors)


@fused
def normalise_pixels(patches: Tensor, scale: Tensor, shift: Tensor, dtype: torch.dtype) -> Tensor:
    return torch.addcmul(shift, patches.float(), scale).to(dtype)
