"""A GUI agent turns a step's description into an action on one screenshot, and a judge scores it."""

from PIL import Image

from data_prep.mining.annotators.base import Request, Still
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.operations import marked
from data_prep.mining.tongui.replies import Decision, Usefulness
from data_prep.mining.work import Work
from data_prep.records.actions import Action
from data_prep.records.geometry import Size
from data_prep.samples.dialects import get_dialect
from data_prep.samples.dialects.base import ThoughtThenAction
from data_prep.samples.resize import ResizeRule

PROMPTS = Prompts(__file__)
UNIT, LEAST_TOKENS = 28, 100
DESCRIPTION_CHARACTERS = 1000


def decide(work: Work, image: Image.Image, task: str, step: str, platform: str) -> tuple[str, Action]:
    """The thought and the action."""
    settings, step = work.settings.tongui, step[:DESCRIPTION_CHARACTERS]
    if settings.dialect is None:
        decision = work.ask(
            "label", [Still(image), PROMPTS("label", platform=platform, task=task, step=step)], Decision
        )
        return decision.thought, decision.action.action()
    # An agent points in pixels of the image as it sees it. Sent at that size, the server has nothing to resize.
    rule = ResizeRule(unit=UNIT, min_pixels=LEAST_TOKENS * UNIT**2, max_pixels=settings.max_image_tokens * UNIT**2)
    dialect, size = get_dialect(settings.dialect).on(platform), rule.resized(Size(*image.size))
    question = dialect.ask_action(f"{task}\n{step}", [])
    request = Request([Still(image.resize(size, Image.Resampling.BICUBIC)), question], system=dialect.system(size))

    def parse(reply: str) -> tuple[str, Action]:
        return ThoughtThenAction.split(reply)[0], dialect.parse_action(reply, size)

    work.credit("label", work.settings.annotator("label").model)
    return work.campaign.annotator("label").ask_text("label", request, parse)


def score(work: Work, image: Image.Image, task: str, thought: str, action: Action) -> int:
    prompt = PROMPTS("score", task=task, thought=thought, action=action.model_dump_json(exclude_none=True))
    return work.ask("score", [marked(image, action), prompt], Usefulness).score
