"""Join the other ranks and set up Megatron's process groups."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from datetime import timedelta
from typing import Any, TypeVar

import torch
from megatron.core import parallel_state, tensor_parallel
from torch import distributed as dist

from data_prep.errors import InputError
from megatron_gui.model.layout import Layout
from megatron_gui.parallel.cpu import megatron_on_cpu
from megatron_gui.parallel.launch import Seat

Result = TypeVar("Result")


@dataclass(frozen=True)
class Rank:
    number: int
    tp: int
    pp: int
    dp: int
    device: torch.device


@contextmanager
def process_groups(layout: Layout, seat: Seat, device_type: str, timeout_minutes: float = 30) -> Iterator[Rank]:
    on_gpu = device_type == "cuda"
    device = torch.device("cuda", seat.local_rank % torch.cuda.device_count()) if on_gpu else torch.device("cpu")
    if on_gpu:
        torch.cuda.set_device(device)
    dist.init_process_group(
        "nccl" if on_gpu else "gloo",
        init_method=seat.rendezvous,
        store=None if seat.rendezvous else dist.HashStore(),
        rank=seat.rank,
        world_size=seat.ranks,
        timeout=timedelta(minutes=timeout_minutes),
    )
    with nullcontext() if on_gpu else megatron_on_cpu():
        parallel_state.initialize_model_parallel(layout.tp, layout.pp, distributed_timeout_minutes=timeout_minutes)
        tensor_parallel.model_parallel_cuda_manual_seed(0)
        try:
            yield Rank(
                seat.rank,
                parallel_state.get_tensor_model_parallel_rank(),
                parallel_state.get_pipeline_model_parallel_rank(),
                parallel_state.get_data_parallel_rank(),
                device,
            )
            dist.barrier()
        except BaseException:
            if seat.ranks == 1:  # Among several ranks this would wait for the others; the process ends instead.
                _leave()
            raise
        _leave()


def on_first_rank(action: Callable[[], Result]) -> Result:
    """Every rank gets the result, or the refusal."""
    outcome: list[Any] = [None]
    if dist.get_rank() == 0:
        try:
            outcome = [action()]
        except InputError as error:
            outcome = [error]
    dist.broadcast_object_list(outcome)
    if isinstance(outcome[0], InputError):
        raise outcome[0]
    return outcome[0]


def _leave() -> None:
    parallel_state.destroy_model_parallel()
    dist.destroy_process_group()
