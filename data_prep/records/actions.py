"""What an agent can do, and the parameters that each action takes."""

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from data_prep.records.geometry import CheckedBox, Point

_POINTER = ({"point"}, {"box"})

# Action type -> (required parameters, optional parameters).
PARAMETERS: dict[str, tuple[set[str], set[str]]] = {
    "click": _POINTER,
    "double_click": _POINTER,
    "triple_click": _POINTER,
    "right_click": _POINTER,
    "middle_click": _POINTER,
    "move": _POINTER,
    "long_press": ({"point"}, {"box", "seconds"}),
    "drag": ({"point", "end"}, {"box", "seconds"}),
    "scroll": ({"direction"}, {"point", "box", "amount"}),
    "type": ({"text"}, {"point", "box"}),
    "key": ({"keys"}, set()),
    "open_app": ({"text"}, set()),
    "pinch": ({"direction"}, {"point", "box", "amount"}),
    "multi_touch": ({"paths"}, set()),
    "select": ({"text"}, {"point", "box"}),
    "answer": ({"text"}, set()),
    "wait": (set(), {"seconds"}),
    "finish": ({"status"}, {"text"}),
}
DIRECTIONS = {"scroll": ("up", "down", "left", "right"), "pinch": ("in", "out")}


def _lower(value: Any) -> Any:
    return value.strip().lower() if isinstance(value, str) else value


Name = Annotated[str, BeforeValidator(_lower)]
Quantity = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Strict(BaseModel):
    """Unknown keys are errors: a misspelt one would otherwise drop its value without a word."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class Action(Strict):
    type: Name
    point: Point | None = None
    end: Point | None = None
    box: CheckedBox | None = None
    paths: list[list[Point]] | None = Field(None, min_length=1)
    direction: Name | None = None
    amount: Quantity | None = None
    text: str | None = None
    keys: list[Name] | None = Field(None, min_length=1)
    seconds: Quantity | None = None
    status: Annotated[Literal["success", "failure"], BeforeValidator(_lower)] | None = None

    @model_validator(mode="after")
    def _fits_its_type(self) -> Self:
        if self.type not in PARAMETERS:
            raise ValueError(f"unknown action type {self.type!r}; the types are {', '.join(PARAMETERS)}")
        required, optional = PARAMETERS[self.type]
        given = {name for name, value in vars(self).items() if value is not None} - {"type"}
        if missing := required - given:
            raise ValueError(f"{self.type} needs {', '.join(sorted(missing))}")
        if extra := given - required - optional:
            raise ValueError(f"{self.type} takes no {', '.join(sorted(extra))}")
        if self.direction is not None and self.direction not in DIRECTIONS[self.type]:
            raise ValueError(f"{self.type} goes {' or '.join(DIRECTIONS[self.type])}, not {self.direction!r}")
        return self
