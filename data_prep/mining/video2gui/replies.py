"""What the annotator answers, and the checks that earn it a repair attempt."""

from collections.abc import Iterator
from typing import Annotated, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, ValidationInfo, field_serializer, model_validator

from data_prep.errors import reason
from data_prep.mining.sources.captions import clock, parse_clock
from data_prep.mining.video2gui.actions import TYPES, Parameters, point_names, to_action
from data_prep.records.geometry import Box, Point
from data_prep.records.schema import Text

SLACK = 1.0  # Seconds. Times come rounded.
Grid = Annotated[float, Field(ge=0, le=1000)]
Platform = Annotated[
    Literal["windows", "mac", "linux", "android", "ios"], BeforeValidator(lambda name: str(name).lower())
]


class Shot(BaseModel):
    start: str
    end: str


class UserAction(BaseModel):
    timestamp: str
    action_type: str = Field(json_schema_extra={"enum": list(TYPES)})
    grounding_instruction: str
    action_reason: str
    action_parameters: Parameters = Parameters()
    core_change_reason: str
    core_change: str

    def fault(self, platform: str, start: float, stop: float) -> str | None:
        try:
            if not start - SLACK <= parse_clock(self.timestamp) <= stop + SLACK:
                return f"its time must lie between {clock(start)} and {clock(stop)}, and not before the previous action"
            if self.action_type not in TYPES:
                return "there is no such action type"
            names = point_names(self.action_type, self.action_parameters, platform)
            if names and not self.grounding_instruction.strip():
                return "it has no grounding_instruction"
            to_action(self.action_type, self.action_parameters, dict.fromkeys(names, Point(0, 0)))
        except ValueError as error:
            return reason(error)
        return None


class Task(BaseModel):
    task_id: int
    instruction: Text
    dense_caption: str
    plan: str
    platform: Platform
    software: str
    website: str | None = None
    user_actions: list[UserAction]

    def checked(self, start: float, stop: float) -> Iterator[tuple[UserAction, str | None]]:
        """Each action, and what is wrong with it."""
        for action in self.user_actions:
            if fault := action.fault(self.platform, start, stop):
                yield action, f"{action.action_type} at {action.timestamp}: {fault}"
            else:
                start = max(start, parse_clock(action.timestamp))
                yield action, None


class Extraction(BaseModel):
    shots: list[Shot]
    tasks: list[Task]

    @model_validator(mode="after")
    def _has_sound_actions(self, info: ValidationInfo) -> Self:
        if window := (info.context or {}).get("window"):
            faults = [fault for task in self.tasks for _, fault in task.checked(*window) if fault]
            if faults:
                raise ValueError("; ".join(faults[:10]))
        return self


# Axes are named, because Gemini writes y first and Qwen x first, and a bare pair would be swapped without a sign.
class Spot(BaseModel):
    y: Grid
    x: Grid

    @field_serializer("y", "x")
    def _whole(self, value: float) -> int:
        return round(value)

    def point(self) -> Point:
        return Point(self.x / 1000, self.y / 1000)


class Bounds(BaseModel):
    y_min: Grid
    x_min: Grid
    y_max: Grid
    x_max: Grid

    def box(self) -> Box:
        return Box(self.x_min / 1000, self.y_min / 1000, self.x_max / 1000, self.y_max / 1000)


class Prediction(BaseModel):
    point_name: str
    center_point: Spot
    bounding_box: Bounds

    @model_validator(mode="after")
    def _is_inside_its_box(self) -> Self:
        if not self.bounding_box.box().contains(self.center_point.point()):
            raise ValueError("the point is outside its box")
        return self


class Grounding(BaseModel):
    feasible: bool
    predictions: list[Prediction] = []
    reason: str | None = None

    @model_validator(mode="after")
    def _has_every_point(self, info: ValidationInfo) -> Self:
        if self.feasible and info.context:
            given = {prediction.point_name: prediction for prediction in self.predictions}
            if missing := [name for name in info.context["names"] if name not in given]:
                raise ValueError(f"there is no prediction named {', '.join(missing)}")
            self.predictions = [given[name] for name in info.context["names"]]
        return self
