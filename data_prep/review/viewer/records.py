"""Pages for records and for rejects."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from data_prep.errors import reason
from data_prep.records.images import read_pixels
from data_prep.records.rejects import Reject
from data_prep.records.schema import Chat, Record, Screen, TextPart
from data_prep.review.viewer.lines import Lines
from data_prep.review.viewer.pages import Mark, Page, Section, Shot, Text, fields

SHOWN_CHARACTERS = 20_000
REJECTS_A_PAGE = 50


class Records:
    def __init__(self, files: Sequence[Path]) -> None:
        self.lines = Lines(files)

    def count(self) -> int | None:
        return self.lines.count()

    def page(self, number: int) -> Page:
        line = self.lines[number]
        place = f"{line.path.name}:{line.number}"
        try:
            record = line.record()
        except ValueError as error:
            text = line.content[:SHOWN_CHARACTERS].decode(errors="replace")
            parts: list[Text | Shot] = [Text(text=reason(error), style="error"), Text(text=text)]
            return Page(title=place, sections=[Section(title="Not a record", parts=parts)])
        source = json.dumps(record.source, ensure_ascii=False) if record.source else None
        about = fields(task=getattr(record, "task", None), platform=record.platform, app=record.app, source=source)
        return Page(title=record.id, sections=[Section(title=place, parts=about), *_sections(record)])

    def image(self, number: int, image: int) -> Image.Image:
        line = self.lines[number]
        return read_pixels(line.path.parent / line.record().images[image])


class Rejects:
    def __init__(self, files: Sequence[Path]) -> None:
        self._lines = Lines(files)

    def count(self) -> int | None:
        return (count := self._lines.count()) and -(-count // REJECTS_A_PAGE)

    def page(self, number: int) -> Page:
        first, sections = number * REJECTS_A_PAGE, []
        try:
            for place in range(first, first + REJECTS_A_PAGE):
                reject = Reject.model_validate(self._lines[place].json())
                title = reject.place + " (kept in part)" * bool(reject.partly)
                sections.append(Section(title=title, parts=[Text(text=reject.reason, style="error")]))
        except IndexError:
            if not sections:
                raise
        return Page(title=f"Rejects {first + 1} to {first + len(sections)}", sections=sections)

    def image(self, number: int, image: int) -> Image.Image:
        raise IndexError("a reject has no image")


def _sections(record: Record) -> Iterator[Section]:
    if isinstance(record, Screen):
        numbered = [(str(number), element) for number, element in enumerate(record.elements, 1)]
        marks = [Mark(label=label, box=element.box, paths=[[element.target]]) for label, element in numbered]
        labels = fields(**{label: element.description for label, element in numbered})
        yield Section(title="Elements", parts=[Shot(image=0, marks=marks), *labels])
    elif isinstance(record, Chat):
        images = iter(range(len(record.images)))
        for message in record.messages:
            text = Text(text="", style="supervised" if message.role == "assistant" else "plain")
            parts = [
                text.model_copy(update={"text": part.text}) if isinstance(part, TextPart) else Shot(image=next(images))
                for part in message.parts()
            ]
            yield Section(title=message.role, parts=parts)
    else:
        for number, step in enumerate(record.steps):
            action = step.action.model_dump_json(exclude_none=True)
            said = fields(action=action, description=step.description, thought=step.thought, time=step.time)
            shot = Shot(image=number, marks=[Mark.of(step.action, step.action.type)])
            yield Section(title=f"Step {number + 1}" + " (context only)" * bool(step.context_only), parts=[*said, shot])
