"""What the annotators answer."""

from itertools import pairwise
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationInfo, model_validator

from data_prep.mining.operations import Operation
from data_prep.records.schema import Text


class Keywords(BaseModel):
    phrases: list[Text] = Field(min_length=1)


class Platform(BaseModel):
    reasoning: str
    platform: Literal["desktop", "mobile", "other"]


class Instruction(BaseModel):
    piece: int
    description: Text


class Outline(BaseModel):
    task: Text
    steps: list[Instruction]

    @model_validator(mode="after")
    def _follows_the_pieces(self, info: ValidationInfo) -> Self:
        count = (info.context or {})["pieces"]
        if not all(a < b for a, b in pairwise([0, *(step.piece for step in self.steps), count + 1])):
            raise ValueError(f"the piece numbers must rise, and lie between 1 and {count}")
        return self


class IsScreenshot(BaseModel):
    is_screenshot: bool


class Decision(BaseModel):
    thought: str
    action: Operation


class Usefulness(BaseModel):
    reasoning: str
    score: int = Field(ge=0, le=5)
