"""Let Megatron-Core run on CPU ranks over gloo.

Megatron names CUDA in a few places that do no CUDA work. Its modules, and only they, get a `torch` in which those
names mean the CPU. The real torch is untouched, so no operation pays for this.
"""

import ctypes
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from importlib import import_module
from types import ModuleType, SimpleNamespace
from typing import Any
from unittest.mock import patch

import torch
from megatron.core.tensor_parallel import random

_IMPORTED_LATE = ("optimizer", "distributed", "pipeline_parallel.schedules", "transformer.transformer_block")


def _stand_in(module: ModuleType, **replaced: Any) -> ModuleType:
    stand_in = ModuleType(module.__name__)
    vars(stand_in).update(vars(module), **replaced)
    return stand_in


def _on_cpu(factory: Callable[..., torch.Tensor]) -> Callable[..., torch.Tensor]:
    def make(*arguments: Any, **options: Any) -> torch.Tensor:
        options.pop("pin_memory", None)
        if options.get("device") == "cuda":
            options["device"] = "cpu"
        return factory(*arguments, **options)

    return make


def _nothing(*_arguments: Any, **_options: Any) -> None:
    pass


def keep_freed_memory() -> None:
    """As CUDA's allocator does. glibc would map every large tensor anew, and the page faults cost a tenth of a step."""
    trim_threshold, mmap_max, mallopt = -1, -4, ctypes.CDLL(None).mallopt
    mallopt(mmap_max, 0)
    mallopt(trim_threshold, -1)


@contextmanager
def megatron_on_cpu() -> Iterator[None]:
    keep_freed_memory()
    for name in _IMPORTED_LATE:
        import_module(f"megatron.core.{name}")
    stream = SimpleNamespace(wait_stream=_nothing, synchronize=_nothing)
    cuda = _stand_in(
        torch.cuda,
        current_device=lambda: torch.device("cpu"),
        synchronize=_nothing,
        Stream=lambda *_, **__: stream,
        current_stream=lambda *_: stream,
        stream=nullcontext,
        is_current_stream_capturing=lambda: False,
        get_rng_state=lambda *_: torch.get_rng_state(),
    )
    factories = {name: _on_cpu(getattr(torch, name)) for name in ("empty", "zeros", "ones", "tensor")}
    cpu_torch = _stand_in(torch, cuda=cuda, **factories)
    with ExitStack() as stack:
        for name, module in list(sys.modules.items()):
            if name.startswith("megatron.core") and vars(module).get("torch") is torch:
                stack.enter_context(patch.object(module, "torch", cpu_torch))
        # The model has no dropout, so the generators that Megatron switches between are never drawn from.
        stack.enter_context(patch.object(random, "_get_cuda_rng_state", lambda *_, **__: torch.empty(0)))
        stack.enter_context(patch.object(random, "_set_cuda_rng_state", _nothing))
        yield


@contextmanager
def cuda_type_names() -> Iterator[None]:
    """While it is built, the distributed optimizer tells dtypes apart by names such as torch.cuda.FloatTensor."""
    names = {torch.float32: "torch.cuda.FloatTensor", torch.bfloat16: "torch.cuda.BFloat16Tensor"}
    with patch.object(torch.Tensor, "type", lambda tensor, to=None: tensor.to(to) if to else names[tensor.dtype]):
        yield
