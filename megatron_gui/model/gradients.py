"""Add the large weights' gradients straight into Megatron's fp32 buffer, where each weight has a `main_grad`.

Left to autograd, every pack would write a whole gradient in bf16, and another pass would widen it and add it.
"""

from collections.abc import Iterable
from types import SimpleNamespace

import torch
from megatron.core.tensor_parallel import layers
from torch import Tensor


def buffer(weight: Tensor) -> Tensor:
    return vars(weight)["main_grad"]


def add_product(total: Tensor, left: Tensor, right: Tensor) -> None:
    if left.dtype == total.dtype:
        torch.addmm(total, left, right, out=total)
    elif total.is_cuda:
        torch.addmm(total, left, right, out_dtype=total.dtype, out=total)
    else:  # The CPU has no product that widens.
        total += left @ right


def already_added(weight: Tensor) -> Tensor:
    """What `backward` returns for such a weight. Megatron's hook must get a tensor, but will not read it."""
    vars(weight)["grad_added_to_main_grad"] = True
    return torch.empty_like(weight)


def supply_megatron() -> None:
    """Megatron's linears do the same through one function of an Apex extension. This takes its place."""
    extension = SimpleNamespace(wgrad_gemm_accum_fp32=lambda x, grad, total: add_product(total, grad.T, x))
    vars(layers).update(fused_weight_gradient_mlp_cuda=extension, _grad_accum_fusion_available=True)


def attach_buffers(weights: Iterable[Tensor]) -> None:
    """For a model that runs without Megatron's DDP."""
    for weight in weights:
        vars(weight).update(main_grad=torch.zeros_like(weight, dtype=torch.float32), grad_added_to_main_grad=False)


def gradient(weight: Tensor) -> Tensor:
    """Of such a model, after backward."""
    return buffer(weight) if weight.grad is None or vars(weight)["grad_added_to_main_grad"] else weight.grad.float()
