"""Carry out a script's steps at a person's pace, with the idle moves and pauses of someone who talks."""

from tools.recorder.desk import wait_for
from tools.recorder.hand import Hand
from tools.recorder.scripts import Step
from tools.recorder.windows import Rectangle, Window

MENU_BAR = 0.15
HEADER = 0.3  # Of the screen's height: toolbars may cover a control that has scrolled up this far.


class Performer:
    def __init__(self, hand: Hand, window: Window, pauses: float) -> None:
        self.hand, self.window, self.pauses, self.chance = hand, window, pauses, hand.chance

    def perform(self, step: Step) -> None:
        verb, argument = step
        if verb == "type":
            self.hand.type(argument)
        elif verb == "key":
            self.hand.press(*argument.split("+"))
        else:
            self._point(verb, argument)
        self.hand.pause(0.5, 1.3)
        if self.chance.random() < 0.2:
            self._wander()
        if self.chance.random() < self.pauses:
            self.hand.pause(3, 9)

    def _point(self, verb: str, name: str) -> None:
        left, top, right, bottom = box = self._reveal(name)
        across = min(max(self.chance.gauss(0.5, 0.15), 0.15), 0.85)
        self.hand.move(left + (right - left) * across, top + (bottom - top) * self.chance.uniform(0.35, 0.65))
        self.hand.pause(0.08, 1.3 if self.chance.random() < 0.2 else 0.45)
        if verb == "slide":
            goal = self.chance.uniform(0.02, 0.15) if across > 0.5 else self.chance.uniform(0.85, 0.98)
            self.hand.drag(left + (right - left) * goal, self.hand.y + self.chance.gauss(0, 3), target=name, box=box)
        else:
            button = "right" if verb == "right_click" else "left"
            self.hand.click(button, 2 if verb == "double_click" else 1, target=name, box=box)

    def _reveal(self, name: str) -> Rectangle:
        width, height = self.hand.size
        for attempt in range(12):
            if not (box := wait_for(lambda: self.window.find(name), 20)):
                break
            if box[3] < height - 8 and box[1] > (HEADER * height if attempt else 0):
                return box
            if not attempt:
                self.hand.move(width * self.chance.uniform(0.4, 0.7), height * self.chance.uniform(0.5, 0.8))
                self.hand.pause(0.1, 0.4)
            notches = min(max(round(abs(box[1] - 0.65 * height) / 120), 1), 6)
            self.hand.scroll(-notches if box[1] > height / 2 else notches)
            self.hand.pause(1.2, 1.6)
        raise LookupError(f"no control named {name!r} can be seen")

    def _wander(self) -> None:
        """Point at something without clicking it, which a miner must not take for an action."""
        width, height = self.hand.size
        x, y = self.hand.x + self.chance.gauss(0, width / 10), self.hand.y + self.chance.gauss(0, height / 8)
        if self.hand.y < MENU_BAR * height:  # Straying along a menu bar would open another menu.
            x, y = self.hand.x, self.hand.y + abs(y - self.hand.y)
        self.hand.move(x, max(y, 9))
        self.hand.pause(0.3, 1.5)
