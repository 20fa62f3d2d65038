"""What the annotators answer."""

from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationInfo, model_validator

from data_prep.records.schema import Text

EventType = Literal[
    "click",
    "doubleClick",
    "tripleClick",
    "rightClick",
    "middleClick",
    "moveTo",
    "dragTo",
    "scroll",
    "hscroll",
    "write",
    "hotkey",
]
SLACK = 0.5  # Seconds.


class Event(BaseModel):
    action_type: EventType
    start_time: float = Field(ge=0)
    end_time: float = Field(ge=0)


class Events(BaseModel):
    events: list[Event]

    @model_validator(mode="after")
    def _lie_in_the_clip(self, info: ValidationInfo) -> Self:
        seconds = (info.context or {}).get("seconds")
        if seconds and not all(event.start_time <= event.end_time <= seconds + SLACK for event in self.events):
            raise ValueError(f"every event must start before it ends, and end by {seconds:.2f}")
        return self


class Validation(BaseModel):
    reason: str
    valid: bool
    detected_action: str
    content_valid: bool
    content_details: str


class Correction(BaseModel):
    text: str | None = None
    keys: str | None = None


class Monologue(BaseModel):
    action_description: Text
    thought: Text


class Goal(BaseModel):
    task: Text


class Review(BaseModel):
    reasoning: str
    screen_capture: bool
    small_overlays: bool
    little_zooming: bool
    english: bool
