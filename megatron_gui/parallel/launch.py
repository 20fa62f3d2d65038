"""Where ranks come from: torchrun, srun, or processes that we start on this machine."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import traceback
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection, wait
from typing import Any, TypeVar, cast

import torch

from data_prep.errors import InputError
from data_prep.jobs.pool import available_cores, die_with_parent
from megatron_gui.parallel import stopping

Result = TypeVar("Result")


@dataclass(frozen=True)
class Seat:
    rank: int = 0
    ranks: int = 1
    local_rank: int = 0
    local_ranks: int = 1
    rendezvous: str | None = None


def given_seat() -> Seat | None:
    """This process's place, if torchrun or srun started it as one of a job's ranks."""
    env = os.environ
    if "RANK" in env and "WORLD_SIZE" in env:
        local = int(env.get("LOCAL_RANK", 0)), int(env.get("LOCAL_WORLD_SIZE", 1))
        return Seat(int(env["RANK"]), int(env["WORLD_SIZE"]), *local, "env://")
    ranks = int(env.get("SLURM_STEP_NUM_TASKS", 1))  # Not set in a batch script's own shell.
    if ranks == 1:
        return None
    host = env.get("MASTER_ADDR")
    if not host:
        command = ["scontrol", "show", "hostnames", env["SLURM_STEP_NODELIST"]]
        host = subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[0]
    port = env.get("MASTER_PORT") or 20_000 + int(env["SLURM_JOB_ID"]) % 10_000
    local = int(env["SLURM_LOCALID"]), -(-ranks // int(env["SLURM_STEP_NUM_NODES"]))
    return Seat(int(env["SLURM_PROCID"]), ranks, *local, f"tcp://{host}:{port}")


def start_ranks(work: Callable[[Seat], Result], ranks: int, on_gpu: bool) -> list[Result]:
    """Run `work` on each rank and return the results. The first rank to fail ends the others."""
    if ranks == 1:
        return [work(Seat())]
    # CPU ranks are forked from one process that has done the slow imports. CUDA does not survive a fork.
    context: Any = multiprocessing.get_context("spawn" if on_gpu else "forkserver")
    context.set_forkserver_preload(["megatron_gui.training.loop"])
    with tempfile.TemporaryDirectory() as scratch:
        processes = {}
        for rank in range(ranks):
            reader, writer = context.Pipe(duplex=False)
            seat = Seat(rank, ranks, rank, ranks, f"file://{scratch}/rendezvous")
            processes[reader] = context.Process(target=_run_rank, args=(work, seat, dict(os.environ), writer))
            processes[reader].start()
            writer.close()
        try:
            results = _collect(processes)
            for process in processes.values():
                process.join()
            return results
        finally:
            for process in processes.values():
                process.kill()


def _collect(processes: dict[Connection, Any]) -> list[Any]:
    results: dict[Any, Any] = {}
    listening: set[Any] = set()  # Ranks that have set their signal handlers.
    while waiting := [reader for reader in processes if reader not in results]:
        for reader in cast(list[Connection], wait(waiting, timeout=0.2)):
            try:
                kind, value = reader.recv()
            except EOFError:
                rank = list(processes).index(reader)
                raise RuntimeError(f"rank {rank} died without a word, perhaps killed for lack of memory") from None
            if kind == "error":
                raise value
            if kind == "result":
                results[reader] = value
            else:
                listening.add(processes[reader].pid)
        while stopping.requested() and listening:
            with suppress(ProcessLookupError):
                os.kill(listening.pop(), stopping.SIGNALS[0])
    return [results[reader] for reader in processes]


def _run_rank(work: Callable[[Seat], Any], seat: Seat, environment: dict[str, str], results: Connection) -> None:
    die_with_parent()
    stopping.listen()
    results.send(("listening", None))
    os.environ.update(environment)  # The fork server has that of the first run which this process started.
    os.environ.setdefault("GLOO_SOCKET_IFNAME", "lo0" if sys.platform == "darwin" else "lo")
    torch.set_num_threads(max(1, available_cores() // seat.local_ranks))
    try:
        results.send(("result", work(seat)))
    except Exception as error:
        explained = isinstance(error, InputError | stopping.RunFailed)
        results.send(("error", error if explained else RuntimeError(f"rank {seat.rank}:\n{traceback.format_exc()}")))
        # Leaving now would make the other ranks fail too, and one of their errors might be shown instead.
        multiprocessing.parent_process().join()  # type: ignore[union-attr]
