"""What the browser draws: a page is sections of text and images. It sets all of it as text, never as markup."""

from typing import Literal, Protocol

from PIL import Image
from pydantic import BaseModel

from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point


class Mark(BaseModel):
    label: str
    style: Literal["plain", "truth"] = "plain"
    box: Box | None = None
    paths: list[list[Point]] = []  # A path of one point is a place.

    @classmethod
    def of(cls, action: Action, label: str) -> "Mark":
        path = [point for point in (action.point, action.end) if point]
        return cls(label=label, box=action.box, paths=action.paths or [path] * bool(path))


class Text(BaseModel):
    text: str
    style: Literal["plain", "supervised", "field", "error"] = "plain"
    name: str | None = None


class Shot(BaseModel):
    image: int  # Its number among the item's images.
    marks: list[Mark] = []
    caption: str = ""


class Section(BaseModel):
    title: str
    parts: list[Text | Shot]
    style: Literal["plain", "prefix", "branch"] = "plain"


class Page(BaseModel):
    title: str
    sections: list[Section]


class Tab(Protocol):
    def count(self) -> int | None:
        """None while it is still being counted."""

    def page(self, number: int) -> Page: ...

    def image(self, number: int, image: int) -> Image.Image: ...


def fields(**values: object) -> list[Text | Shot]:
    return [Text(name=name, text=str(value), style="field") for name, value in values.items() if value is not None]
