"""Run the real executable from a tool."""

import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

EXECUTABLE = [sys.executable, "-m", "megatron_gui"]
# A child's peak memory starts at its parent's, so a small process in between does the measuring.
METER = """
import resource, subprocess, sys, time
start = time.perf_counter()
subprocess.run(sys.argv[1:], stdout=subprocess.DEVNULL, check=True)
print(time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss / 1024)
"""


class Cost(NamedTuple):
    seconds: float
    mib: float  # The peak of its largest process.


def run(*words: object) -> None:
    print("$ megatron-gui", *words, flush=True)
    if status := subprocess.call([*EXECUTABLE, *map(str, words)]):
        raise SystemExit(status)


def peak_mib(pid: int) -> float:
    """Of a process that still runs. Unlike getrusage's, this figure does not start at its parent's."""
    status = dict(line.split(":", 1) for line in Path(f"/proc/{pid}/status").read_text().splitlines())
    return int(status["VmHWM"].split()[0]) / 1024


def measure(*words: object) -> Cost:
    done = subprocess.run([sys.executable, "-c", METER, *EXECUTABLE, *map(str, words)], capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Cost(*map(float, done.stdout.split()))
