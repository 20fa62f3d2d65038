"""Run units of work as a SLURM array, through submitit. It needs no accounting database."""

import hashlib
import os
import shlex
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from data_prep.errors import InputError
from data_prep.jobs.pool import Result, Unit, run_units

DEFAULT_WORKERS = 8
DEFAULT_OPTIONS = {"time": "8:00:00"}
TASKS_PER_JOB = 8  # More tasks than run at once, so that a slow node holds up little.
MAX_TASKS = 1000  # SLURM's default MaxArraySize is 1,001.
LONGEST_POLL_SECONDS = 15
LATE_FILE_SECONDS = 60  # How long a network file system may hide a finished task's result.


@dataclass(frozen=True)
class Array:
    jobs: int  # At once.
    options: dict[str, str]  # sbatch's long options.

    @classmethod
    def parse(cls, text: str) -> "Array":
        """`jobs=32 partition=cpu time=4:00:00`"""
        options = {k.lstrip("-"): v for k, _, v in (word.partition("=") for word in shlex.split(text))}
        jobs = options.pop("jobs", "")
        if not jobs.isdecimal() or not int(jobs) or not all(options.values()):
            raise InputError(f"--slurm takes jobs=N and then sbatch's options, as in 'jobs=32 partition=cpu': {text!r}")
        if not shutil.which("sbatch"):
            raise InputError("--slurm needs sbatch, which is not on the PATH")
        return cls(int(jobs), DEFAULT_OPTIONS | options)

    def run(
        self, work: Callable[[Unit], Result], units: Sequence[Unit], workers: int | None, logs: Path
    ) -> Iterator[Result]:
        import submitit

        logs, workers = logs.resolve(), workers or DEFAULT_WORKERS
        name = f"{logs.name}-{hashlib.sha256(os.fsencode(logs)).hexdigest()[:8]}"
        _cancel(name)  # An array outlives a command that was killed, and would write beside this one.
        shutil.rmtree(logs, ignore_errors=True)
        executor = submitit.SlurmExecutor(logs)
        executor.update_parameters(
            job_name=name,
            cpus_per_task=workers,
            array_parallelism=self.jobs,
            stderr_to_stdout=True,
            srun_args=[f"--cpus-per-task={workers}"],
            additional_parameters=self.options,
        )
        size = max(workers, -(-len(units) // min(MAX_TASKS, self.jobs * TASKS_PER_JOB)))
        shares = [units[start : start + size] for start in range(0, len(units), size)]
        cluster = {name: os.environ[name] for name in os.environ.keys() & {"SLURM_CONF", "SLURM_CONF_SERVER"}}
        try:
            with submitit.helpers.clean_env():  # Of the job that this command may itself be.
                os.environ.update(cluster)
                tasks = executor.map_array(partial(_run_share, work, workers), shares)
        except submitit.core.utils.FailedJobError as error:
            raise InputError(f"sbatch refused the array: {error}") from error
        try:
            for task in tasks:
                if not _finishes(task.job_id, name, task.paths.result_pickle):
                    raise OSError(f"job {task.job_id} died; see {task.paths.stdout}, then run this again to go on")
                results = task.result()
                if isinstance(results, InputError):
                    raise results
                yield from results
        except BaseException:
            _cancel(name)
            raise


def _run_share(work: Callable[[Unit], Result], workers: int, units: Sequence[Unit]) -> list[Result] | InputError:
    try:
        return list(run_units(work, units, workers))
    except InputError as error:  # Raised, it would reach the user as a traceback.
        return error


def _in_queue(name: str) -> dict[str, str] | None:
    """Each task's state, or None while the controller does not answer."""
    command = ["squeue", "--me", "--array", "--noheader", "--states=all", f"--name={name}", "--format=%i %T"]
    done = subprocess.run(command, capture_output=True, text=True)
    return None if done.returncode else dict(line.split() for line in done.stdout.splitlines())


def _is_active(state: str | None) -> bool:
    return state not in (None, "COMPLETED", "CANCELLED", "FAILED", "TIMEOUT", "OUT_OF_MEMORY", "NODE_FAIL", "PREEMPTED")


def _finishes(task: str, name: str, result: Path) -> bool:
    pause, seen = 0.2, time.monotonic()
    while not result.exists():
        states = _in_queue(name)
        if states is None or _is_active(states.get(task)):
            seen = time.monotonic()
        elif states.get(task, "COMPLETED") != "COMPLETED" or time.monotonic() - seen > LATE_FILE_SECONDS:
            return result.exists()
        time.sleep(pause := min(pause * 1.2, LONGEST_POLL_SECONDS))
    return True


def _cancel(name: str) -> None:
    subprocess.run(["scancel", "--me", f"--name={name}"], capture_output=True)
    while any(map(_is_active, (_in_queue(name) or {}).values())):
        time.sleep(1)
