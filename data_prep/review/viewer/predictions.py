"""Pages for a model's answers beside the truth, from the file that `eval` writes with the misses first."""

from pathlib import Path

from PIL import Image
from pydantic import BaseModel

from data_prep.records.actions import Action
from data_prep.records.images import read_pixels
from data_prep.review.viewer.lines import Lines
from data_prep.review.viewer.pages import Mark, Page, Section, Shot, fields

JUDGED = "judged.jsonl"


class Judged(BaseModel):
    id: str
    text: str
    image: str
    truth: Action
    answer: Action | None = None
    reply: str | None = None
    score: float


class Predictions:
    def __init__(self, folder: Path) -> None:
        self._folder, self._lines = folder, Lines([folder / JUDGED])

    def count(self) -> int | None:
        return self._lines.count()

    def page(self, number: int) -> Page:
        case = Judged.model_validate(self._lines[number].json())
        marks = [Mark.of(case.truth, "truth").model_copy(update={"style": "truth"})]
        marks += [Mark.of(case.answer, "answer")] if case.answer else []
        truth, answer = (action and action.model_dump_json(exclude_none=True) for action in (case.truth, case.answer))
        said = fields(question=case.text, truth=truth, answer=answer or "none that could be read", reply=case.reply)
        verdict = {0.0: "Miss", 1.0: "Hit"}.get(case.score, f"Partly right: {case.score:.2f}")
        return Page(title=case.id, sections=[Section(title=verdict, parts=[*said, Shot(image=0, marks=marks)])])

    def image(self, number: int, image: int) -> Image.Image:
        return read_pixels(self._folder / Judged.model_validate(self._lines[number].json()).image)
