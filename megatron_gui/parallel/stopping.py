"""The ways a run ends early, and the exit codes that tell a job script whether to start it again."""

import os
import signal
import sys
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import NoReturn

CRASHED = 1
REFUSED = 2  # The settings or the data are at fault, or the run diverged: another try would end the same way.
STOPPED = 75  # It saved and left on request: start it again to go on.

SIGNALS = (signal.SIGUSR1, signal.SIGTERM, signal.SIGINT)
_requested = False


class RunFailed(Exception):
    """The run cannot go on for a reason that the message explains, and trying again will not help."""


def listen() -> None:
    """Turn the time-limit warning, preemption and Ctrl-C into a request to save and stop after this step."""

    def note(number: int, _frame: FrameType | None) -> None:
        global _requested
        _requested = True
        if number == signal.SIGINT:  # A second Ctrl-C does not wait.
            signal.signal(signal.SIGINT, signal.SIG_DFL)

    for number in SIGNALS:
        signal.signal(number, note)


def requested() -> bool:
    return _requested


def leave(code: int) -> NoReturn:
    """End the process without the usual clean-up, in which NCCL waits for other ranks and W&B for its server."""
    if code in (REFUSED, STOPPED) and (verdict := os.environ.get("MEGATRON_GUI_VERDICT")):  # Read by launch/job.sh.
        with suppress(OSError), Path(verdict).open("a") as file:
            print(code, file=file)
    sys.stdout.flush()
    sys.stderr.flush()
    os._exit(code)
