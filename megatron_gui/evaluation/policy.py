"""A model that is asked as it was trained: the same prompt, history, image size and coordinates."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple, Protocol

from PIL import Image

from data_prep.records.actions import Action
from data_prep.records.geometry import Size
from data_prep.records.images import read_pixels, read_size, upright_rgb
from data_prep.samples.conversation import Picture, Turn
from data_prep.samples.dialects import Dialect, History, get_dialect
from data_prep.samples.model_folder import fetch_model, settings_folder, trained_settings
from data_prep.samples.objectives import Earlier, action_prompt, opening
from data_prep.samples.resize import ResizeRule

Screenshot = Path | Image.Image
# A model that was not trained here records no dialect, so its name decides. The first that fits.
STOCK_DIALECTS = {"ui-tars-1.5": "ui_tars", "ui-tars": "ui_tars_1", "tongui": "tongui", "": "qwen"}


class Done(NamedTuple):
    action: Action
    screen: Screenshot | Size  # The screen before it, or only its size if it is not to be shown.


class Question(NamedTuple):
    text: str  # A task, or for grounding an element's description.
    screen: Screenshot
    past: Sequence[Done] = ()
    platform: str | None = None
    grounding: bool = False


class Answer(NamedTuple):
    reply: str
    action: Action | None  # None if the reply is not an action. In grounding, a click or a refusal.


class Prompt(NamedTuple):
    turns: list[Turn]
    images: list[Screenshot]  # One for each picture in the turns, in order.

    @property
    def pictures(self) -> list[Picture]:
        return [part for turn in self.turns for part in turn.parts if isinstance(part, Picture)]

    def pixels(self) -> list[Image.Image]:
        return [read_pixels(image) if isinstance(image, Path) else upright_rgb(image) for image in self.images]


class Backend(Protocol):
    def complete(self, prompts: Iterable[Prompt]) -> Iterator[str]:
        """The replies in order, each as soon as it is known."""


class Setup(NamedTuple):
    """How a model is asked. All of it but `model` has a default from the model's own folder."""

    model: str
    server: str | None = None
    served_name: str | None = None
    dialect: str | None = None
    max_image_tokens: int | None = None
    max_new_tokens: int = 512
    batch: int = 16  # Generated together, or requests in flight.


class Policy:
    def __init__(self, backend: Backend, dialect: Dialect, history: History, rule: ResizeRule) -> None:
        self.backend, self.dialect, self.history, self.rule = backend, dialect, history, rule

    @classmethod
    def load(cls, setup: Setup) -> "Policy":
        folder = fetch_model(setup.model, weights=not setup.server)
        trained = trained_settings(settings := settings_folder(folder))
        stock = next(name for word, name in STOCK_DIALECTS.items() if word in Path(setup.model).name.lower())
        dialect = get_dialect(name := setup.dialect or trained.get("dialect", stock))
        history = History(**trained.get("history", {})) if name == trained.get("dialect") else dialect.history
        rule = ResizeRule(**trained["resize"]) if "resize" in trained else ResizeRule.of_processor(settings)
        rule = rule.for_packing(setup.max_image_tokens) if setup.max_image_tokens else rule
        if setup.server:
            from megatron_gui.evaluation.served import Served

            return cls(
                Served(setup.server, setup.served_name, setup.max_new_tokens, setup.batch), dialect, history, rule
            )
        from megatron_gui.evaluation.generation import Generator

        return cls(Generator(folder, setup.max_new_tokens, setup.batch), dialect, history, rule)

    def answer(self, questions: Sequence[Question]) -> Iterator[Answer]:
        for question, reply in zip(questions, self.backend.complete(map(self.prompt, questions)), strict=True):
            yield Answer(reply, self._parse(question, reply))

    def prompt(self, question: Question) -> Prompt:
        dialect, now = self.dialect.on(question.platform), self._picture(question.screen, len(question.past))
        if question.grounding:
            return Prompt(opening(dialect, now, dialect.ask_point(question.text)), [question.screen])
        past = []
        for number, (action, screen) in enumerate(question.past):
            picture = self._picture(screen, number)
            past.append(
                Earlier(dialect.render_action(action, picture.size), None if isinstance(screen, Size) else picture)
            )
        prompt = Prompt(action_prompt(dialect, self.history, question.text, past, now), [])
        screens = [*(done.screen for done in question.past), question.screen]
        return prompt._replace(images=[s for p in prompt.pictures if not isinstance(s := screens[int(p.name)], Size)])

    def _picture(self, screen: Screenshot | Size, number: int) -> Picture:
        size = read_size(screen) if isinstance(screen, Path) else screen if isinstance(screen, Size) else screen.size
        return Picture(str(number), self.rule.resized(Size(*size)), self.rule.unit)

    def _parse(self, question: Question, reply: str) -> Action | None:
        dialect, size = self.dialect.on(question.platform), self._picture(question.screen, 0).size
        if question.grounding:
            with suppress(ValueError):
                return Action(type="click", point=dialect.parse_point(reply, size))
        with suppress(ValueError):
            return dialect.parse_action(reply, size)
        return None
