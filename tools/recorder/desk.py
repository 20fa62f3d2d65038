"""A private X display with a window manager, a cursor theme and a home folder of its own."""

import os
import shutil
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from data_prep.records.geometry import Size

PROGRAMS = ("Xvfb", "xdotool", "ffmpeg", "openbox", "xrdb", "xsetroot", "dbus-daemon")
Found = TypeVar("Found")


def wait_for(probe: Callable[[], Found | None], seconds: float = 60) -> Found | None:
    deadline = time.monotonic() + seconds
    while not (found := probe()) and time.monotonic() < deadline:
        time.sleep(0.2)
    return found


class Desk:
    def __init__(self, size: Size, home: Path, stack: ExitStack) -> None:
        self.size, self.home, self.stack = size, home, stack
        self.environment = {"PATH": os.environ["PATH"], "HOME": str(home), "XDG_RUNTIME_DIR": str(home)}
        self.environment.update(LANG="C.UTF-8", GSETTINGS_BACKEND="memory")

    def start(self, *command: str, **options: Any) -> subprocess.Popen[str]:
        """The program and its children end when the desk closes."""
        options = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, **options}
        process = subprocess.Popen(command, env=self.environment, text=True, start_new_session=True, **options)
        self.stack.enter_context(process)
        self.stack.callback(_end, process)
        return process

    def first_line(self, *command: str) -> str:
        output = self.start(*command, stdout=subprocess.PIPE).stdout
        assert output is not None
        if not (line := output.readline().strip()):
            raise SystemExit(f"{command[0]} did not start")
        return line

    def run(self, *command: str, text: str = "") -> str:
        return subprocess.run(command, env=self.environment, input=text, text=True, capture_output=True).stdout


def _end(process: subprocess.Popen[str]) -> None:
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGTERM)


@contextmanager
def open_desk(size: Size, theme: str, cursor_size: int, dark: bool) -> Iterator[Desk]:
    if missing := [program for program in PROGRAMS if not shutil.which(program)]:
        raise SystemExit(f"install {', '.join(missing)} first; docs/recordings.md lists the packages")
    if not Path("/usr/share/icons", theme, "cursors").is_dir():
        raise SystemExit(f"there is no cursor theme {theme} in /usr/share/icons")
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home, ExitStack() as stack:
        desk = Desk(size, Path(home), stack)
        screen = f"{size.width}x{size.height}x24"
        display = desk.first_line("Xvfb", "-displayfd", "1", "-screen", "0", screen, "-nolisten", "tcp", "-noreset")
        desk.environment.update(DISPLAY=f":{display}", XCURSOR_THEME=theme, XCURSOR_SIZE=str(cursor_size))
        bus = desk.first_line("dbus-daemon", "--session", "--nofork", "--print-address")
        desk.environment["DBUS_SESSION_BUS_ADDRESS"] = bus
        settings = desk.home / ".config/gtk-3.0/settings.ini"
        settings.parent.mkdir(parents=True)
        settings.write_text(
            f"[Settings]\ngtk-cursor-theme-name={theme}\ngtk-cursor-theme-size={cursor_size}\n"
            f"gtk-application-prefer-dark-theme={int(dark)}\n"
        )
        desk.run("xrdb", "-nocpp", "-merge", text=f"Xcursor.theme: {theme}\nXcursor.size: {cursor_size}\n")
        desk.start("openbox")
        wait_for(lambda: desk.run("xdotool", "get_desktop"))
        desk.run("xsetroot", "-solid", "#23303f" if dark else "#7d9bb5", "-cursor_name", "left_ptr")
        yield desk
