"""Run independent units of work on the local cores."""

import multiprocessing
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from typing import TypeVar

Unit = TypeVar("Unit")
Result = TypeVar("Result")


def available_cores() -> int:
    """The cores this process may use, which under SLURM is fewer than the machine has."""
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def die_with_parent() -> None:
    """Keep a worker from writing on after its command was killed and, perhaps, started again."""
    parent = multiprocessing.parent_process()
    assert parent is not None

    def watch() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=watch, daemon=True).start()


def run_units(work: Callable[[Unit], Result], units: Sequence[Unit], workers: int | None) -> Iterator[Result]:
    """Yield the results in the order of `units`, whatever the number of workers."""
    workers = min(workers or available_cores(), len(units))
    if workers <= 1:
        yield from map(work, units)
        return
    with ProcessPoolExecutor(workers, multiprocessing.get_context("spawn"), initializer=die_with_parent) as pool:
        try:
            yield from pool.map(work, units)
        except BrokenProcessPool as error:
            raise OSError("a worker died, perhaps for lack of memory; run this again with fewer --workers") from error
