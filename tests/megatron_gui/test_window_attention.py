"""The GPU's window kernel, run by Triton's interpreter. tools/gpu_check.py checks the compiled one."""

import os
import subprocess
import sys
from itertools import accumulate

import pytest
import torch
from torch.nn import functional


@pytest.mark.parity
def test_ragged_windows_equal_rotating_and_attending_by_hand():
    """In a process of its own, because Triton chooses the interpreter when it is first imported."""
    pytest.importorskip("triton")
    subprocess.run([sys.executable, __file__], env=os.environ | {"TRITON_INTERPRET": "1"}, check=True)


def check(lengths, head_size):
    from megatron_gui.model.window_attention import WindowAttend

    torch.manual_seed(0)
    qkv, angles = (
        torch.randn(sum(lengths), 9, head_size, requires_grad=True),
        torch.randn(sum(lengths), 1, head_size // 2),
    )
    q, k, v = qkv.chunk(3, 1)
    q, k = (torch.complex(*x.chunk(2, -1)) * torch.exp(1j * angles) for x in (q, k))
    q, k = (torch.cat([x.real, x.imag], -1) for x in (q, k))
    allowed = torch.block_diag(*(torch.ones(n, n, dtype=torch.bool) for n in lengths))
    expected = functional.scaled_dot_product_attention(*(x.transpose(0, 1) for x in (q, k, v)), allowed).transpose(0, 1)
    found = WindowAttend.apply(qkv, angles.cos(), angles.sin(), torch.tensor([0, *accumulate(lengths)]), max(lengths))
    grad = torch.randn_like(found)
    ours, theirs = ((out, *torch.autograd.grad(out, qkv, grad)) for out in (found, expected))
    torch.testing.assert_close(ours, theirs, atol=2e-5, rtol=1e-4)


if __name__ == "__main__":
    check([64, 48, 4, 12], 80)
    check([16, 4], 16)
