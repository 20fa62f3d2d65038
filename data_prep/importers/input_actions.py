"""Raw mouse and keyboard events, reduced to the actions that a person would say they did."""

import math
from dataclasses import dataclass, field
from typing import Any

from data_prep.importers.input_log import Event, InputLog
from data_prep.records.actions import Action
from data_prep.records.geometry import Box

# Seconds.
DOUBLE_CLICK = 0.5
SCROLL_PAUSE = 1.0
TYPING_PAUSE = 5.0
SLIP = 0.006  # Of the diagonal. A press that travels further is a drag.

MODIFIERS = ("ctrl", "alt", "shift", "cmd")
CLICKS = {"left": "click", "right": "right_click", "middle": "middle_click"}
REPEATED = {"click": "double_click", "double_click": "triple_click"}
SIDE_BUTTONS = {"x1": "browserback", "x2": "browserforward", "button8": "browserback", "button9": "browserforward"}


@dataclass
class Gesture:
    start: float
    stop: float
    type: str
    parameters: dict[str, Any] = field(default_factory=dict)
    target: str | None = None
    # The action cannot express all that happened, such as a key held during a click, so it must not be learned.
    partial: bool = False

    @property
    def action(self) -> Action:
        return Action(type=self.type, **self.parameters)

    @property
    def on_screen(self) -> bool:
        """Otherwise it is on another monitor."""
        return all(0 <= value <= 1 for name in ("point", "end") for value in self.parameters.get(name, ()))


def reduce_events(log: InputLog) -> list[Gesture]:
    reducer = _Reducer(log)
    handlers = {"click": reducer.button, "scroll": reducer.wheel, "press": reducer.press, "release": reducer.release}
    for event in log.events:
        if event.action in handlers:
            handlers[event.action](event)
    return [gesture for gesture in reducer.gestures if gesture.parameters.get("text") != ""]


class _Reducer:
    def __init__(self, log: InputLog) -> None:
        self.log = log
        self.gestures: list[Gesture] = []
        self.buttons: dict[str, tuple[Event, Gesture]] = {}
        self.held: dict[str, float] = {}
        self.lone: str | None = None  # A modifier that nothing has followed yet.
        self.last_press: Event | None = None

    def button(self, event: Event) -> None:
        if not event.pressed:
            if event.button in self.buttons:
                self._lift(event, *self.buttons.pop(event.button))
        elif event.button in CLICKS:
            gesture = self._add(event, CLICKS[event.button], point=self.log.point(event))
            gesture.target, gesture.partial = event.target, bool(self.held)
            if event.box:
                width, height = self.log.metadata.screen_width, self.log.metadata.screen_height
                x1, y1, x2, y2 = event.box
                gesture.parameters["box"] = Box.clipped(x1 / width, y1 / height, (x2 - x1) / width, (y2 - y1) / height)
            self.buttons[event.button] = event, gesture
        else:
            key = SIDE_BUTTONS.get(event.button)
            self._add(event, "key", keys=[key or event.button]).partial = key is None

    def _lift(self, event: Event, press: Event, gesture: Gesture) -> None:
        gesture.stop = event.time_stamp
        earlier, self.last_press = self.last_press, press
        if self._apart(press, event):
            gesture.type, gesture.parameters["end"] = "drag", self.log.point(event)
            gesture.partial |= event.button != "left"
        elif earlier and gesture.type == "click" and len(self.gestures) > 1 and self.gestures[-1] is gesture:
            quick = press.time_stamp - earlier.time_stamp < DOUBLE_CLICK and not self._apart(earlier, press)
            if quick and (before := self.gestures[-2]).type in REPEATED:
                before.type, before.stop = REPEATED[before.type], self.gestures.pop().stop

    def wheel(self, event: Event) -> None:
        """The log holds the way the content goes, whether or not scrolling is set to natural."""
        if abs(event.dy) >= abs(event.dx):
            direction = "up" if event.dy > 0 else "down"
        else:
            direction = "right" if (event.dx > 0) != (self.log.metadata.system == "Darwin") else "left"
        if not event.dx and not event.dy:
            return
        last = self._recent(event, "scroll", SCROLL_PAUSE)
        # A finger on a trackpad also drifts sideways.
        drift = last and (direction in ("up", "down")) != (last.parameters["direction"] in ("up", "down"))
        if last and (last.parameters["direction"] == direction or (drift and event.time_stamp - last.stop < 0.1)):
            last.stop = event.time_stamp
        else:
            self._add(event, "scroll", direction=direction, point=self.log.point(event)).partial = bool(self.held)

    def press(self, event: Event) -> None:
        name = _key_name(event)
        if name in (*MODIFIERS, "alt_gr"):
            if name not in self.held:
                self.held[name], self.lone = event.time_stamp, None if self.held else name
            return
        self.lone = None
        if name == "caps_lock":  # The letters that follow show its effect.
            return
        chord = [modifier for modifier in MODIFIERS if modifier in self.held]
        letter = " " if name == "space" else name
        commands = set(chord) - {"shift"} - ({"alt"} if self.log.metadata.system == "Darwin" else set())
        typing = self._recent(event, "type", TYPING_PAUSE)
        if len(letter) == 1 and (not commands or "alt_gr" in self.held):
            typing = typing or self._add(event, "type", text="")
            typing.parameters["text"] += letter
            typing.stop = event.time_stamp
        elif name == "backspace" and not chord and typing and typing.parameters["text"]:
            typing.parameters["text"] = typing.parameters["text"][:-1]
            typing.stop = event.time_stamp
        else:
            self._add(event, "key", keys=[*map(self._spelled, chord), name]).partial = name == "unknown"

    def release(self, event: Event) -> None:
        since = self.held.pop(name := _key_name(event), None)
        if since is not None and self.lone == name == "cmd" and self.log.metadata.system != "Darwin":
            self._add(event, "key", keys=[self._spelled(name)]).start = since  # Alone, it opens the start menu.

    def _spelled(self, modifier: str) -> str:
        return "win" if modifier == "cmd" and self.log.metadata.system != "Darwin" else modifier

    def _add(self, event: Event, type: str, **parameters: Any) -> Gesture:
        self.lone = None
        self.gestures.append(Gesture(event.time_stamp, event.time_stamp, type, parameters))
        return self.gestures[-1]

    def _recent(self, event: Event, type: str, seconds: float) -> Gesture | None:
        last = self.gestures[-1] if self.gestures else None
        return last if last and last.type == type and event.time_stamp - last.stop < seconds else None

    def _apart(self, a: Event, b: Event) -> bool:
        diagonal = math.hypot(self.log.metadata.screen_width, self.log.metadata.screen_height)
        return math.dist((a.x or 0, a.y or 0), (b.x or 0, b.y or 0)) > SLIP * diagonal


def _key_name(event: Event) -> str:
    name = event.name or "unknown"
    if len(name) == 1:
        return chr(ord(name) + 96) if "\x01" <= name <= "\x1a" else name  # Windows reports ctrl+c as \x03.
    name = name.lower().strip("$")
    return name[:-2] if name[:-2] in MODIFIERS and name.endswith(("_l", "_r")) else name
