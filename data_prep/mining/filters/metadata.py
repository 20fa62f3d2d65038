"""The coarse filter: is this a screen recording of software, going by its metadata?"""

from collections.abc import Sequence

from pydantic import BaseModel, Field

from data_prep.errors import InputError
from data_prep.mining.annotators.base import BadReply, Halt, Load
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.campaign import Campaign
from data_prep.mining.routes import Demand
from data_prep.mining.sources.captions import read_captions
from data_prep.mining.sources.sites import look_up
from data_prep.mining.sources.source import Source

PROMPTS = Prompts(__file__)
FIELD_CHARACTERS = 1500


class Relevance(BaseModel):
    reasoning: str
    is_gui_content: bool
    confidence: float = Field(ge=0, le=1)


def applies_to(source: Source) -> bool:
    """Not to a file that the user named, nor to one with no metadata to judge."""
    return source.kind == "video" and not source.named and bool(source.title or source.description or not source.path)


def describe(source: Source, campaign: Campaign) -> str:
    """The text that both teacher and student read. Short fields come first, since a student sees only the start."""
    if not (source.title or source.description or source.path):
        source = next(iter(look_up(source.place, campaign.settings.download, limit=1)), source)
    spoken = " ".join(caption.text for caption in read_captions(source.captions)) if source.captions else ""
    fields = {
        "Title": source.title,
        "Channel": source.channel,
        "Category": ", ".join(source.categories),
        "Tags": ", ".join(source.tags),
        "Description": source.description,
        "Subtitles": source.transcript or spoken,
    }
    return "\n".join(f"{name}: {text[:FIELD_CHARACTERS]}" for name, text in fields.items() if text)


def ask_teacher(text: str, campaign: Campaign) -> Relevance:
    return campaign.annotator("metadata").ask("metadata", [PROMPTS("metadata", metadata=text)], Relevance)


def select(sources: Sequence[Source], campaign: Campaign) -> list[str | Exception | None]:
    settings, texts = campaign.settings.metadata, {}

    if not settings.enabled:
        return [None] * len(sources)

    def judge(source: Source) -> str | Exception | None:
        if not applies_to(source):
            return None
        try:
            text = describe(source, campaign)
            if settings.student:
                texts[source.id] = text
                return None
            verdict = ask_teacher(text, campaign)
        except Halt:
            raise
        except (BadReply, InputError) as error:
            return error
        if verdict.is_gui_content and verdict.confidence >= settings.threshold:
            return None
        return f"{'doubtful' if verdict.is_gui_content else 'not software in use'}: {verdict.reasoning}"

    verdicts = dict(zip((source.id for source in sources), campaign.each(judge, sources), strict=True))
    if texts and settings.student:
        from data_prep.mining.filters.students import MetadataStudent

        for id, chance in zip(texts, MetadataStudent.load(settings.student).predict(list(texts.values())), strict=True):
            if chance < settings.threshold:
                verdicts[id] = f"the student gives {chance:.2f}, under {settings.threshold}"
    return list(verdicts.values())


def demands(source: Source) -> list[Demand]:
    text = min(len(source.description), FIELD_CHARACTERS) + min(len(source.transcript), FIELD_CHARACTERS)
    return [Demand("metadata", 1, Load(PROMPTS.tokens("metadata") + 150 + text / 4), 300)] if applies_to(source) else []
