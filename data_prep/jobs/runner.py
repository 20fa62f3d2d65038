"""Where units of work run: on the local cores, or as a SLURM array."""

import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.jobs.pool import Result, Unit, available_cores, run_units

if TYPE_CHECKING:
    from data_prep.jobs.array import Array


@dataclass(frozen=True)
class Runner:
    workers: int | None = None  # Processes here, or in each job of the array.
    array: "Array | None" = None
    progress: bool = False

    def map(self, work: Callable[[Unit], Result], units: Sequence[Unit], label: str, logs: Path) -> Iterator[Result]:
        """The results in the order of `units`. Only an array writes to `logs`, which all its nodes must see."""
        if self.array and units:
            results = self.array.run(work, units, self.workers, logs / label)
        else:
            results = run_units(work, units, self.workers)
        return self.track(results, label, len(units))

    def track(self, results: Iterator[Result], label: str, count: int) -> Iterator[Result]:
        if not (self.progress and count):
            return results
        from rich.console import Console
        from rich.progress import track

        return iter(track(results, label, count, console=Console(file=sys.stderr)))

    def threads(self, units: int) -> int:
        """For each unit, so that a job of few units still uses the cores that it was given."""
        return 1 if self.array else max(1, (self.workers or available_cores()) // max(1, units))


LOCAL = Runner()
