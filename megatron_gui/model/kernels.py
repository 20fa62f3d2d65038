"""The choice of precision and kernels."""

from dataclasses import dataclass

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

    def token_multiple(self, tp: int) -> int:
        return tp * (16 if self.fp8 else 1)

    def __str__(self) -> str:
        attention = {"cpu": "CPU", "cuda": "cuDNN and flash", "plain": "plain"}[self.attention]
        linears = "Transformer Engine" if self.transformer_engine else "Megatron"
        precision = "fp8" if self.fp8 else str(self.dtype).removeprefix("torch.")
        return (
            f"{precision}, {linears} linears, {attention} attention, {'compiled' if self.compiled else 'eager'} norms"
        )
