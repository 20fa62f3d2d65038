"""Open a program, and find its controls by name."""

import json
import shutil
import subprocess
from pathlib import Path
from typing import Protocol

from tools.recorder.desk import Desk, wait_for

Rectangle = tuple[float, float, float, float]  # x1, y1, x2, y2 in screen pixels.
HERE = Path(__file__).parent


class Window(Protocol):
    def find(self, name: str) -> Rectangle | None: ...


class Browser:
    def __init__(self, desk: Desk, address: str, dark: bool = False, kiosk: bool = False) -> None:
        from selenium import webdriver

        browser, driver = shutil.which("chromium"), shutil.which("chromedriver")
        if not browser or not driver:
            raise SystemExit("install chromium and chromium-driver first")
        options = webdriver.ChromeOptions()
        options.binary_location = browser
        options.add_experimental_option("excludeSwitches", ["enable-automation"])
        options.add_experimental_option("prefs", {"autofill.profile_enabled": False})  # Its offers cover the page.
        flags = ["no-sandbox", "test-type", "disable-gpu", "disable-dev-shm-usage", "start-maximized"]
        # The browser may reach no host, not even for its own updates.
        flags += ["disable-background-networking", "no-proxy-server", "host-resolver-rules=MAP * ~NOTFOUND"]
        for flag in flags + ["force-dark-mode"] * dark + ["kiosk"] * kiosk:
            options.add_argument(f"--{flag}")
        self.driver = webdriver.Chrome(options, webdriver.ChromeService(driver, env=desk.environment))
        desk.stack.callback(self.driver.quit)
        self.driver.get(address)

    def find(self, name: str) -> Rectangle | None:
        return self.driver.execute_script((HERE / "find.js").read_text(), name)


class Program:
    """A GTK program, asked through its accessibility interface."""

    def __init__(self, desk: Desk, command: str, place: Rectangle) -> None:
        if not shutil.which(command):
            raise SystemExit(f"install {command} first")
        desk.start(command)
        window = wait_for(lambda: desk.run("xdotool", "search", "--onlyvisible", "--class", command).split())
        if not window:
            raise SystemExit(f"{command} opened no window")
        left, top, right, bottom = (round(edge) for edge in place)
        desk.run("xdotool", "windowsize", "--sync", window[-1], str(right - left), str(bottom - top))
        desk.run("xdotool", "windowmove", window[-1], str(left), str(top))
        # Debian's own Python has the bindings.
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        self.finder = desk.start("/usr/bin/python3", "-I", str(HERE / "accessible.py"), **pipes)

    def find(self, name: str) -> Rectangle | None:
        assert self.finder.stdin and self.finder.stdout
        print(name, file=self.finder.stdin, flush=True)
        if not (line := self.finder.stdout.readline()):
            raise SystemExit("install python3-pyatspi and at-spi2-core first")
        return json.loads(line)
