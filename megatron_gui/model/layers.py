"""The layers that the tower and the decoder have in common. Their linears return (output, bias) as Megatron's do."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from megatron_gui.model.attention import Attend, AttentionPlan
from megatron_gui.model.fused import RmsNorm, Rotary, SwiGlu


@dataclass
class Geometry:
    """Where each token is, and which tokens it sees."""

    cos: Tensor  # [tokens, 1, head_size / 2], fp32
    sin: Tensor
    plan: AttentionPlan


def rotary_frequencies(size: int, theta: float, device: torch.device) -> Tensor:
    return 1.0 / theta ** (torch.arange(0, size, 2, dtype=torch.float32, device=device) / size)


class Norm(nn.Module):
    def __init__(self, width: int, eps: float) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.empty(width)), eps

    def forward(self, x: Tensor) -> Tensor:
        return RmsNorm.apply(x.flatten(0, -2), self.weight, self.eps).view_as(x)


class Linear(nn.Linear):
    def reset_parameters(self) -> None:
        """Every weight is read from a file."""

    def forward(self, x: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return super().forward(x), None


class SelfAttention(nn.Module):
    """`qkv` gives this rank's query heads, then its key heads, then its value heads."""

    def __init__(self, qkv: nn.Module, proj: nn.Module, kv_heads: int, head_size: int) -> None:
        super().__init__()
        self.qkv, self.proj, self.kv_heads, self.head_size = qkv, proj, kv_heads, head_size

    def forward(self, x: Tensor, *, packed_seq_params: Geometry, **_unused: Any) -> tuple[Tensor, None]:
        geometry = packed_seq_params  # The one argument that Megatron hands on untouched, also when it recomputes.
        qkv, _ = self.qkv(x)
        q, k, v = Rotary.apply(qkv.view(len(qkv), -1, self.head_size), geometry.cos, geometry.sin, self.kv_heads)
        return self.proj(Attend.apply(q, k, v, geometry.plan).view(*qkv.shape[:-1], -1))


class GatedMlp(nn.Module):
    def __init__(self, gate_up: nn.Module, down: nn.Module) -> None:
        super().__init__()
        self.gate_up, self.down = gate_up, down

    def forward(self, x: Tensor, **_unused: Any) -> tuple[Tensor, None]:
        gate_up, _ = self.gate_up(x)
        return self.down(SwiGlu.apply(gate_up.flatten(0, -2)).view(*gate_up.shape[:-1], -1))
