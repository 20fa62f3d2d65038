"""Run the real executable, and wait for what it does."""

import socket
import subprocess
import time

from tools.commands import EXECUTABLE


def cli(*arguments, **options):
    return subprocess.run([*EXECUTABLE, *map(str, arguments)], capture_output=True, text=True, **options)


def wait_for(condition, seconds=180, pause=0.02):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(pause)
    return result


def steps_logged(run):
    return (run / "metrics.jsonl").read_text().count("\n") if (run / "metrics.jsonl").exists() else 0


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def accepts(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0
