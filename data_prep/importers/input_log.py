"""The `events.jsonl` and `metadata.json` that DuckTrack, AgentNet's tool and `tools/record.py` write."""

from bisect import bisect_right
from functools import cached_property
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel, FiniteFloat, PositiveFloat, ValidationError

from data_prep.errors import InputError, reason
from data_prep.records.geometry import Point
from data_prep.records.jsonl import read_json, read_lines

POINTER_EVENTS = ("move", "click", "scroll")


class Event(BaseModel):
    time_stamp: FiniteFloat
    action: str
    x: FiniteFloat | None = None
    y: FiniteFloat | None = None
    button: str = "left"
    pressed: bool | None = None
    dx: FiniteFloat = 0
    dy: FiniteFloat = 0
    name: str | None = None  # A character or a key's name; null where the recorder knew neither.
    target: str | None = None  # Only a scripted recording knows what was clicked.
    box: tuple[FiniteFloat, FiniteFloat, FiniteFloat, FiniteFloat] | None = None


class Task(BaseModel):
    instruction: str
    start: float
    stop: float
    status: Literal["success", "failure"] | None = None


class Metadata(BaseModel):
    screen_width: PositiveFloat
    screen_height: PositiveFloat
    system: str | None = None
    app: str | None = None
    video_start_timestamp: FiniteFloat | None = None
    obs_record_state_timings: dict[str, list[FiniteFloat]] = {}
    tasks: list[Task] = []


class Place(NamedTuple):
    time: float
    point: Point


class InputLog:
    """Events in order, with their times in seconds of video."""

    def __init__(self, path: Path) -> None:
        self.path, described = path, path.with_name("metadata.json")
        try:
            self.metadata = Metadata.model_validate(read_json(described))
        except ValidationError as error:
            raise InputError(f"{described}: {reason(error)}") from error
        started = self.metadata.obs_record_state_timings.get("OBS_WEBSOCKET_OUTPUT_STARTED", [])
        start = self.metadata.video_start_timestamp
        if start is None and (start := next(iter(started), None)) is None:
            raise InputError(f"{described} does not say when the video starts; add video_start_timestamp")
        self._start = start
        events = sorted(_read_events(path), key=lambda event: event.time_stamp)
        switches = [event for event in events if event.action in ("pause", "resume")]
        self._pauses = [
            (event.time_stamp, following.time_stamp if following else float("inf"))
            for event, following in zip(switches, [*switches[1:], None], strict=False)
            if event.action == "pause"
        ]
        for event in events:
            event.time_stamp = self.video_time(event.time_stamp)
        self.events = events

    def video_time(self, stamp: float) -> float:
        """The video stands still while the recorder is paused."""
        paused = sum(min(stamp, stop) - start for start, stop in self._pauses if start < stamp)
        return stamp - self._start - paused

    def point(self, event: Event) -> Point:
        """Outside 0 to 1 on another monitor."""
        assert event.x is not None and event.y is not None
        return Point(event.x / self.metadata.screen_width, event.y / self.metadata.screen_height)

    def cursor_at(self, seconds: float) -> Point | None:
        place = bisect_right(self._path, seconds, key=lambda place: place.time)
        return self._path[place - 1].point if place else None

    @cached_property
    def _path(self) -> list[Place]:
        return [Place(event.time_stamp, self.point(event)) for event in self.events if event.action in POINTER_EVENTS]


def _read_events(path: Path) -> list[Event]:
    events = []
    for line in read_lines(path):
        try:
            event = Event.model_validate(line.json())
            if event.action in POINTER_EVENTS and (event.x is None or event.y is None):
                raise ValueError(f"a {event.action} needs x and y")
            if event.action == "click" and event.pressed is None:
                raise ValueError("a click needs pressed")
        except ValueError as error:  # Passing over it could drop a step from the middle of a task.
            raise InputError(f"{path}:{line.number}: {reason(error)}") from error
        events.append(event)
    return events
