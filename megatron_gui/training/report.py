"""Where the first rank's news goes: the terminal, metrics.jsonl and W&B. On other ranks it goes nowhere."""

import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta

from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn

from megatron_gui.training.job import Job
from megatron_gui.training.metrics import MetricsFile, Row
from megatron_gui.training.tracking import Tracker
from megatron_gui.training.weights import RunInfo

LINE_SECONDS = 10  # Between progress lines in a log file.


class Report:
    """Says nothing."""

    def note(self, text: str) -> None:
        pass

    def step(self, row: Row) -> None:
        pass

    def sync(self) -> None:
        pass


class FullReport(Report):
    def __init__(self, job: Job, step: int, metrics: MetricsFile, bar: Progress) -> None:
        self._steps, self._metrics, self._bar = job.steps, metrics, bar
        self._task = bar.add_task("step", total=job.steps, completed=step, status="")
        self._last_line = -float(LINE_SECONDS)
        self.tracker = Tracker(job.config, job.run_dir, RunInfo.read(job.run_dir).id, self.note)

    def note(self, text: str) -> None:
        self._bar.console.print(text)

    def step(self, row: Row) -> None:
        self._metrics.write(row)
        self.tracker.log(row)
        left = timedelta(seconds=round(row["step_seconds"] * (self._steps - row["step"])))
        status = (
            "skipped" if row["loss"] is None else f"loss {row['loss']:.4f}, {row['tokens_per_second']:,.0f} tokens/s"
        )
        status += f", MFU {row['mfu']:.1%}" if row["mfu"] else ""
        self._bar.update(self._task, completed=row["step"], status=status)
        due = time.monotonic() - self._last_line >= LINE_SECONDS or row["step"] == self._steps
        if due and not self._bar.console.is_terminal:
            self._last_line = time.monotonic()
            self.note(f"step {row['step']}/{self._steps}: {status}, {left} left")

    def sync(self) -> None:
        self._metrics.sync()


@contextmanager
def full_report(job: Job, step: int) -> Iterator[Report]:
    console = Console(markup=False, highlight=False, soft_wrap=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn(), TextColumn("{task.fields[status]}"))
    with (
        closing(MetricsFile(job.run_dir / "metrics.jsonl", step)) as metrics,
        Progress(*columns, console=console, disable=not console.is_terminal) as bar,
    ):
        report, failed = FullReport(job, step, metrics, bar), True
        try:
            if step == 0 and job.steps:
                report.tracker.log_screenshots(job, 1)
            yield report
            failed = False
        finally:
            report.tracker.close(failed)
