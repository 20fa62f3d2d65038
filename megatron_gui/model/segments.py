"""Attention kernels behind one interface.

Tensors are [tokens, heads, head_size], and `lse`, the log of each softmax's denominator, is [heads, tokens].
Backward takes `out` and `lse` from its caller, which lets two calls over different keys act as one softmax.
No kernel is asked for a causal mask over unequal lengths, so where it would align one never matters.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, groupby
from typing import Literal

import torch
from torch import Tensor

from megatron_gui.model import cpu_attention
from megatron_gui.model.fused import is_compiling

Backend = Literal["cpu", "cuda", "plain"]
Grads = tuple[Tensor, Tensor, Tensor]
aten = torch.ops.aten

# From this length cuDNN is about 1.6 times as fast as FlashAttention 2 on an H100. It takes 0.1 s to prepare
# each new shape, so it gets only lengths that come back: whole images, and text cut to multiples of 128.
LONG = 1024


@dataclass
class Batched:
    """`count` segments of one length."""

    count: int
    causal: bool

    def batch(self, *tensors: Tensor) -> list[Tensor]:  # [count, heads, length, head_size]
        return [x.unflatten(0, (self.count, -1)).transpose(1, 2) for x in tensors]

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        out, lse = self._forward(*self.batch(q, k, v))
        return _flat(out), lse.transpose(0, 1).flatten(1)

    def backward(self, grad: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor) -> Grads:
        lse = lse.unflatten(1, (self.count, -1)).transpose(0, 1).contiguous()
        dq, dk, dv = self._backward(self.batch(grad, q, k, v, out), lse)
        return _flat(dq), _flat(dk), _flat(dv)

    def _forward(self, *qkv: Tensor) -> tuple[Tensor, Tensor]:
        raise NotImplementedError

    def _backward(self, tensors: Sequence[Tensor], lse: Tensor) -> Grads:
        raise NotImplementedError


def _flat(x: Tensor) -> Tensor:
    return x.transpose(1, 2).flatten(0, 1)


class Cpu(Batched):
    BLOCKED = 256  # From this many keys, blocks of bf16 products win. Below it, torch's kernel is faster in fp32.

    def _is_blocked(self, k: Tensor) -> bool:
        return k.dtype == torch.bfloat16 and k.shape[2] >= self.BLOCKED and is_compiling()

    def _forward(self, *qkv: Tensor) -> tuple[Tensor, Tensor]:
        q, k, v = qkv
        if self._is_blocked(k):
            return cpu_attention.forward(q, k, v, self.causal)
        return aten._scaled_dot_product_flash_attention_for_cpu(q, k, v, 0.0, self.causal)

    def _backward(self, tensors: Sequence[Tensor], lse: Tensor) -> Grads:
        grad, q, k, v, out = tensors
        if self._is_blocked(k):
            return cpu_attention.backward(grad, q, k, v, out, lse, self.causal)
        given = [x.float() for x in tensors] if k.shape[2] < self.BLOCKED else tensors
        dq, dk, dv = aten._scaled_dot_product_flash_attention_for_cpu_backward(*given, lse, 0.0, self.causal)
        return dq.to(q.dtype), dk.to(q.dtype), dv.to(q.dtype)


class Cudnn(Batched):
    def _forward(self, *qkv: Tensor) -> tuple[Tensor, Tensor]:
        out, lse, *_ = aten._scaled_dot_product_cudnn_attention(*qkv, None, True, 0.0, self.causal)
        return out, lse.reshape(out.shape[:3])

    def _backward(self, tensors: Sequence[Tensor], lse: Tensor) -> Grads:
        seed, lengths = lse.new_empty((), dtype=torch.long), (tensors[1].shape[2], tensors[2].shape[2])
        return aten._scaled_dot_product_cudnn_attention_backward(
            *tensors, lse.unsqueeze(-1), seed, seed, None, None, None, *lengths, 0.0, self.causal
        )


class Plain(Batched):
    """The definition, in fp32 and a few rows at a time: for fp32 on a GPU, and to check the other kernels."""

    ROWS = 512

    def _scores(self, q: Tensor, k: Tensor) -> Iterator[tuple[slice, Tensor]]:
        for start in range(0, q.shape[2], self.ROWS):
            rows = slice(start, start + self.ROWS)
            scores = q[:, :, rows] @ k.mT * q.shape[-1] ** -0.5
            future = torch.ones(scores.shape[2:], dtype=torch.bool, device=q.device).triu(start + 1)
            yield rows, scores.masked_fill(future, -torch.inf) if self.causal else scores

    def _forward(self, *qkv: Tensor) -> tuple[Tensor, Tensor]:
        q, k, v = _per_query_head(qkv)
        outs, lses = zip(*((s.softmax(-1) @ v, s.logsumexp(-1)) for _, s in self._scores(q, k)), strict=True)
        return torch.cat(outs, 2).to(qkv[0].dtype), torch.cat(lses, 2)

    def _backward(self, tensors: Sequence[Tensor], lse: Tensor) -> Grads:
        grad, q, k, v, out = _per_query_head(tensors)
        dq, dk, dv = (torch.zeros_like(x) for x in (q, k, v))
        for rows, scores in self._scores(q, k):
            weights, g = (scores - lse[:, :, rows, None]).exp(), grad[:, :, rows]
            d_scores = weights * (g @ v.mT - (g * out[:, :, rows]).sum(-1, keepdim=True)) * q.shape[-1] ** -0.5
            dq[:, :, rows] = d_scores @ k
            dk += d_scores.mT @ q[:, :, rows]
            dv += weights.mT @ g
        kv_heads, dtype = tensors[2].shape[1], tensors[2].dtype
        dk, dv = (x.unflatten(1, (kv_heads, -1)).sum(2) for x in (dk, dv))
        return dq.to(dtype), dk.to(dtype), dv.to(dtype)


def _per_query_head(tensors: Sequence[Tensor]) -> list[Tensor]:
    return [x.float().repeat_interleave(tensors[0].shape[1] // x.shape[1], 1) for x in tensors]


@dataclass
class Flash:
    """Segments of any lengths in one call of torch's FlashAttention."""

    q_starts: Tensor
    k_starts: Tensor
    longest: tuple[int, int]
    causal: bool

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        out, lse, *_ = aten._flash_attention_forward(
            q, k, v, self.q_starts, self.k_starts, *self.longest, 0.0, self.causal, False
        )
        return out, lse

    def backward(self, grad: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor) -> Grads:
        seed = lse.new_empty(2, dtype=torch.uint64)
        segments = (self.q_starts, self.k_starts, *self.longest)
        return aten._flash_attention_backward(
            grad, q, k, v, out, lse.contiguous(), *segments, 0.0, self.causal, seed, seed
        )


@dataclass
class Segments:
    """Consecutive stretches of queries, each attending to its own stretch of keys."""

    calls: list[tuple[Batched | Flash, slice, slice]]

    @classmethod
    def of(
        cls, backend: Backend, q_lengths: Sequence[int], k_lengths: Sequence[int], causal: bool, regular: int = 0
    ) -> "Segments":
        """The first `regular` segments have lengths that will come back."""
        pairs = list(zip(q_lengths, k_lengths, strict=True))
        assert not causal or all(q == k for q, k in pairs)
        batched = {"cpu": Cpu, "cuda": Cudnn, "plain": Plain}[backend]
        split = regular if backend == "cuda" else len(pairs)
        runs: list[tuple[Batched | Flash, int, int]] = []
        for (q, k), equal in groupby(pairs[:split]):
            count = len(list(equal))
            runs.append((batched(count, causal), count * q, count * k))
        if rest := pairs[split:]:
            qs, ks = zip(*rest, strict=True)
            q_starts, k_starts = (torch.tensor([0, *accumulate(x)], dtype=torch.int32) for x in (qs, ks))
            longest = max(2, *qs), max(2, *ks)  # An upper bound. At 1 the kernel takes its path for decoding.
            runs.append((Flash(q_starts, k_starts, longest, causal), sum(qs), sum(ks)))
        calls, q_at, k_at = [], 0, 0
        for kernel, q_rows, k_rows in runs:
            calls.append((kernel, slice(q_at, q_at + q_rows), slice(k_at, k_at + k_rows)))
            q_at, k_at = q_at + q_rows, k_at + k_rows
        return cls(calls)

    def forward(self, q: Tensor, k: Tensor, v: Tensor) -> tuple[Tensor, Tensor]:
        outs, lses = zip(*(kernel.forward(q[i], k[j], v[j]) for kernel, i, j in self.calls), strict=True)
        return _join(outs, 0), _join(lses, 1)

    def backward(self, grad: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor) -> Grads:
        grads = (kernel.backward(grad[i], q[i], k[j], v[j], out[i], lse[:, i]) for kernel, i, j in self.calls)
        dq, dk, dv = (_join(parts, 0) for parts in zip(*grads, strict=True))
        return dq, dk, dv


def _join(parts: Sequence[Tensor], dim: int) -> Tensor:
    return torch.cat(list(parts), dim) if len(parts) > 1 else parts[0].contiguous()
