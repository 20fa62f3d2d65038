"""The fine filter: three scores for a video's first minute."""

from pydantic import BaseModel, Field

from data_prep.mining.annotators.base import Load
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.excerpt import Excerpt
from data_prep.mining.routes import Demand
from data_prep.mining.work import Filtered, Work

PROMPTS = Prompts(__file__)
SECONDS = 60
DIMENSIONS = ("topic_relevance", "instruction_clarity", "recording_quality")
STUDENT_MINIMUM = (4.2, 4.2, 4.2)
# On whole numbers 4.2 would mean three fives. Actions are read off the screen, so some narration is enough.
TEACHER_MINIMUM = (4, 3, 4)


class Judgement(BaseModel):
    reasoning: str
    score: int = Field(ge=1, le=5)


class Scores(BaseModel):
    topic_relevance: Judgement
    instruction_clarity: Judgement
    recording_quality: Judgement


class QualityReply(BaseModel):
    scores: Scores
    overall_summary: str


def first_minute(work: Work) -> Excerpt:
    return work.excerpt([(0, min(SECONDS, work.video.duration))])


def ask_teacher(work: Work) -> list[float]:
    clip = first_minute(work)
    reply = work.ask("quality", [clip, PROMPTS("quality", captions=clip.narration(work.captions))], QualityReply)
    return [judgement.score for _, judgement in reply.scores]


def check(work: Work) -> None:
    settings = work.settings.quality
    if not settings.enabled:
        return
    if settings.student:
        from data_prep.mining.filters.students import QualityStudent, opening

        work.credit("quality", settings.student.name)
        scores = QualityStudent.load(settings.student).score(opening(work.video, work.captions))
    else:
        scores = ask_teacher(work)
    for name, score, least in zip(DIMENSIONS, scores, settings.minimum or _default_minimum(work), strict=True):
        if score < least:
            raise Filtered("quality", f"{name} is {score:.3g}, under {least:g}; quality.minimum sets the limits")
    work.note(quality={name: round(score, 2) for name, score in zip(DIMENSIONS, scores, strict=True)})


def _default_minimum(work: Work) -> tuple[float, float, float]:
    if work.settings.quality.student:
        return STUDENT_MINIMUM
    if work.settings.paper:
        return 4, 4, 4
    clip, teacher = first_minute(work), work.settings.annotator("quality")
    narrated = clip.narration(work.captions) or (teacher.backend == "gemini" and clip.sound is not None)
    return TEACHER_MINIMUM if narrated else (TEACHER_MINIMUM[0], 1, TEACHER_MINIMUM[2])


def demands(seconds: float) -> list[Demand]:
    return [Demand("quality", 1, Load(PROMPTS.tokens("quality") + 500, video_seconds=min(seconds, SECONDS)), 700)]
