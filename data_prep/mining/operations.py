"""One action as a general model gives it, and as it is shown to one."""

from typing import Self

from PIL import Image
from pydantic import BaseModel, Field, model_validator

from data_prep.mining.annotators.base import Still
from data_prep.mining.video2gui.actions import TYPES, Parameters, point_names, to_action
from data_prep.mining.video2gui.replies import Spot
from data_prep.records.actions import Action
from data_prep.review.drawing import draw_marker

GIVE_UP = Action(type="finish", status="failure")  # What `call_user` is in records.


class Operation(BaseModel):
    action_type: str = Field(json_schema_extra={"enum": [*TYPES, "call_user"]})
    action_parameters: Parameters = Parameters()
    point: Spot | None = None
    end: Spot | None = None

    @model_validator(mode="after")
    def _is_an_action(self) -> Self:
        self.action()
        return self

    def action(self) -> Action:
        if self.action_type == "call_user":
            return GIVE_UP
        if self.action_type not in TYPES:
            raise ValueError(f"there is no action type {self.action_type!r}")
        names = point_names(self.action_type, self.action_parameters, "linux" if self.point else "android")
        spots = [spot.point() for spot in (self.point, self.end) if spot]
        if len(spots) < len(names):
            raise ValueError(f"{self.action_type} needs point{' and end' * (len(names) > 1)}")
        return to_action(self.action_type, self.action_parameters, dict(zip(names, spots, strict=False)))


def marked(image: Image.Image, action: Action) -> Still:
    image = image.copy()
    for point in filter(None, (action.point, action.end)):
        draw_marker(image, point)
    return Still(image)
