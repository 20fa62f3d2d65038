"""Mouse and keyboard as a person uses them, sent through xdotool and written down as DuckTrack does."""

import math
import random
import subprocess
import time
from typing import Any

from tools.recorder.desk import Desk

STEP = 1 / 60
KEYSYMS = {"enter": "Return", "esc": "Escape", "tab": "Tab", "backspace": "BackSpace", ".": "period", "-": "minus"}
BUTTONS = {"left": 1, "right": 3}


class Hand:
    def __init__(self, desk: Desk, chance: random.Random) -> None:
        self.size, self.chance = desk.size, chance
        self.pipe = desk.start("xdotool", "-", stdin=subprocess.PIPE).stdin
        self.events: list[dict[str, Any]] = []
        self.x, self.y = 0, 0

    def pause(self, shortest: float, longest: float) -> None:
        time.sleep(self.chance.uniform(shortest, longest))

    def jump(self, x: float, y: float) -> None:
        self.x, self.y = min(max(round(x), 0), self.size.width - 1), min(max(round(y), 0), self.size.height - 1)
        self._send(f"mousemove {self.x} {self.y}", "move", x=self.x, y=self.y)

    def move(self, x: float, y: float) -> None:
        """One fast curved stroke, which over a distance often misses a little and is corrected."""
        length = math.hypot(x - self.x, y - self.y)
        if length > 120 and self.chance.random() < 0.6:
            self.stroke(x + self.chance.gauss(0, 0.04 * length), y + self.chance.gauss(0, 0.03 * length))
            self.pause(0.0, 0.15)
        self.stroke(x, y)

    def click(self, button: str = "left", times: int = 1, **target: Any) -> None:
        for _ in range(times):
            self._button(button, True, target)
            self.pause(0.05, 0.11)
            self._button(button, False, {})
            self.pause(0.05, 0.08)

    def drag(self, x: float, y: float, **target: Any) -> None:
        self._button("left", True, target)
        self.pause(0.1, 0.25)
        self.stroke(x, y, slowness=1.8)
        self.pause(0.1, 0.3)
        self._button("left", False, {})

    def scroll(self, notches: int) -> None:
        """A positive number reveals what is above."""
        for _ in range(abs(notches)):
            self._send(
                f"click {4 if notches > 0 else 5}", "scroll", x=self.x, y=self.y, dx=0, dy=notches // abs(notches)
            )
            self.pause(0.1, 0.16)

    def press(self, *names: str) -> None:
        for name in names:
            self._send(f"keydown {KEYSYMS.get(name, name)}", "press", name=name)
            self.pause(0.02, 0.05)
        for name in reversed(names):
            self._send(f"keyup {KEYSYMS.get(name, name)}", "release", name=name)

    def type(self, text: str) -> None:
        for letter in text:
            self.press("space" if letter == " " else letter)
            self.pause(0.04, 0.3 if letter == " " else 0.16)

    def stroke(self, x: float, y: float, slowness: float = 1.0) -> None:
        """Its time follows Fitts's law, and its speed the bell of least jerk."""
        left, top, across, down = self.x, self.y, x - self.x, y - self.y
        if not (length := math.hypot(across, down)):
            return
        seconds = slowness * (0.08 + 0.12 * math.log2(1 + length / 25)) * self.chance.uniform(0.8, 1.4)
        bend, start, share = self.chance.gauss(0, 0.08), time.monotonic(), 0.0
        while share < 1:
            time.sleep(STEP)
            share = min((time.monotonic() - start) / seconds, 1.0)
            along = share**3 * (10 - 15 * share + 6 * share**2)
            aside = bend * math.sin(math.pi * along)
            self.jump(left + across * along - down * aside, top + down * along + across * aside)

    def _button(self, button: str, pressed: bool, target: dict[str, Any]) -> None:
        command = f"{'mousedown' if pressed else 'mouseup'} {BUTTONS[button]}"
        self._send(command, "click", x=self.x, y=self.y, button=button, pressed=pressed, **target)

    def _send(self, command: str, action: str, **fields: Any) -> None:
        assert self.pipe is not None
        self.events.append({"time_stamp": time.monotonic(), "action": action, **fields})
        print(command, file=self.pipe, flush=True)
