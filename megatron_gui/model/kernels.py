"""The choice of precision and kernels."""

from dataclasses import dataclass
from importlib.util import find_spec

import torch

from megatron_gui.model.segments import Backend


@dataclass(frozen=True)
class Kernels:
    """How the arithmetic is carried out. None of it changes what is computed."""

    dtype: torch.dtype
    attention: Backend
    compiled: bool = False
    transformer_engine: bool = False
    fp8: bool = False

    @property
    def fused_accumulation(self) -> bool:
        """Weight gradients go straight into the fp32 buffer, through Transformer Engine or Apex."""
        apex = self.attention == "cuda" and find_spec("fused_weight_gradient_mlp_cuda") is not None
        return self.transformer_engine or apex

    def token_multiple(self, tp: int) -> int:
        return tp * (16 if self.fp8 else 1)

    def __str__(self) -> str:
        attention = {"cpu": "CPU", "cuda": "cuDNN and flash", "plain": "plain"}[self.attention]
        linears = "Transformer Engine" if self.transformer_engine else "Megatron"
        precision = "fp8" if self.fp8 else str(self.dtype).removeprefix("torch.")
        return (
            f"{precision}, {linears} linears, {attention} attention, {'compiled' if self.compiled else 'eager'} norms"
        )
