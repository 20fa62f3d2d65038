"""The three kinds of record: a trajectory, a labelled screen and a conversation."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import Field, StringConstraints, model_validator

from data_prep.records.actions import Action, Name, Quantity, Strict
from data_prep.records.geometry import CheckedBox, Point

Objective = Literal["ground", "action", "traj", "chat"]
OBJECTIVES: tuple[Objective, ...] = get_args(Objective)
Role = Literal["system", "user", "assistant"]
IMAGE_MARK = "<image>"

MAX_STEPS = 1_000
MAX_ELEMENTS = 10_000

Text = Annotated[str, StringConstraints(pattern=r"\S")]


class Base(Strict):
    id: str = Field(coerce_numbers_to_str=True)
    platform: Name | None = None
    app: str | None = None
    source: dict[str, Any] | str | None = None


class Step(Strict):
    image: Text
    action: Action
    time: Quantity | None = None
    description: str | None = None
    thought: str | None = None
    context_only: bool | None = None  # It happened, so later steps are told of it, but it is not learned.


class Trajectory(Base):
    task: Text
    steps: list[Step] = Field(min_length=1, max_length=MAX_STEPS)

    @property
    def images(self) -> list[str]:
        return [step.image for step in self.steps]


class Element(Strict):
    description: Text
    box: CheckedBox | None = None
    point: Point | None = None

    @model_validator(mode="after")
    def _has_a_place(self) -> Self:
        if self.box is None and self.point is None:
            raise ValueError("an element needs a box or a point")
        return self

    @property
    def target(self) -> Point:
        if self.point is not None:
            return self.point
        assert self.box is not None
        return self.box.centre


class Screen(Base):
    image: Text
    elements: list[Element] = Field(min_length=1, max_length=MAX_ELEMENTS)

    @property
    def images(self) -> list[str]:
        return [self.image]


class TextPart(Strict):
    type: Literal["text"] = "text"
    text: str


class ImagePart(Strict):
    type: Literal["image"] = "image"


class Message(Strict):
    role: Role
    content: str | list[Annotated[TextPart | ImagePart, Field(discriminator="type")]]

    def parts(self) -> Iterator[TextPart | ImagePart]:
        """In a string `<image>` marks an image. A list of parts can hold those letters as text."""
        if not isinstance(self.content, str):
            yield from self.content
            return
        for place, text in enumerate(self.content.split(IMAGE_MARK)):
            if place:
                yield ImagePart()
            if text:
                yield TextPart(text=text)

    @property
    def image_count(self) -> int:
        return sum(isinstance(part, ImagePart) for part in self.parts())


class Chat(Base):
    images: list[Text] = Field([], max_length=MAX_STEPS)
    messages: list[Message] = Field(min_length=1, max_length=2 * MAX_STEPS + 1)
    objective: Objective = "chat"
    coordinates: Literal["pixels", "unknown"] | None = None  # Of those in the text. Without it they stay as written.

    @model_validator(mode="after")
    def _is_trainable(self) -> Self:
        marks = sum(message.image_count for message in self.messages)
        if marks != len(self.images):
            raise ValueError(f"the messages hold {marks} {IMAGE_MARK} marks but there are {len(self.images)} images")
        if any(message.image_count for message in self.messages if message.role == "assistant"):
            raise ValueError(f"an assistant message holds {IMAGE_MARK}, but a model can only answer with text")
        if self.messages[-1].role != "assistant":
            raise ValueError("the last message must be the assistant's, or there is nothing to learn from it")
        return self


Record = Trajectory | Screen | Chat
_KINDS: dict[str, type[Record]] = {"steps": Trajectory, "elements": Screen, "messages": Chat}


def to_record(value: Any) -> Record:
    """Validate decoded JSON as the kind of record that its keys show it to be."""
    for key, kind in _KINDS.items():
        if isinstance(value, dict) and key in value:
            return kind.model_validate(value)
    raise ValueError("not a record: expected an object with steps, elements or messages; `import` converts datasets")
