"""The method of TongUI (arXiv 2504.12679), for a video or an article."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

from PIL import Image

from data_prep.errors import InputError
from data_prep.mining.annotators.base import BadReply, Halt, Load, Still
from data_prep.mining.filters import metadata
from data_prep.mining.operations import GIVE_UP
from data_prep.mining.routes import Demand, Route
from data_prep.mining.settings import Settings
from data_prep.mining.sources.source import Source
from data_prep.mining.tongui import agent, keyframes, pages
from data_prep.mining.tongui.agent import PROMPTS
from data_prep.mining.tongui.replies import Instruction, IsScreenshot, Outline, Platform
from data_prep.mining.work import Filtered, Found, Work
from data_prep.records.schema import Record, Step

OPENING_CHARACTERS, PIECE_CHARACTERS, ARTICLE_STEPS = 2000, 1500, 10


class Scene(NamedTuple):
    description: str
    store: Callable[[], str]  # Stores its picture and returns the path.
    keyframe: keyframes.Keyframe | None = None


def mine(work: Work) -> Iterator[Record]:
    for number, (platform, task, scenes) in enumerate((_video if work.source.kind == "video" else _article)(work)):
        steps: list[Found | None] = []
        for found in work.each(partial(_label, work, task, platform), scenes):
            if steps and (last := steps[-1]) and last.step.action.type == "finish":
                steps.append(None)  # Nothing follows a finish.
            steps.append(found)
        yield from work.trajectories(number, task, steps, platform)


def _video(work: Work) -> Iterator[tuple[str, str, list[Scene]]]:
    title, captions, video = work.source.title or work.video.path.stem, work.transcript(), work.video
    platform = _platform(work, title, " ".join(caption.text for caption in captions))
    if captions:
        outline = _outline(work, title, [caption.text for caption in captions])
        starts = [captions[step.piece - 1].start for step in outline.steps]
    else:  # The whole video is one segment.
        outline, starts = Outline.model_construct(task=title, steps=[Instruction(piece=1, description=title)]), [0.0]
    find = (
        partial(keyframes.by_background_subtraction, video)
        if work.settings.paper
        else partial(keyframes.from_scan, work.scan)
    )
    scenes = []
    for step, start, stop in zip(outline.steps, starts, [*starts[1:], video.duration], strict=False):
        if not (found := list(find(start, stop))):
            work.drop("keyframes", f"the screen does not change during {step.description!r}")
        scenes += [Scene(step.description, partial(work.screenshot, key.shown), key) for key in found]
    yield platform, outline.task, scenes


def _article(work: Work) -> Iterator[tuple[str, str, list[Scene]]]:
    article = pages.read_article(work)
    if not article.methods:
        raise Filtered("steps", "the page has no HowTo markup and no numbered steps")

    def read(place: int) -> tuple[str, str, list[Scene]] | Filtered:
        """Each method is judged alone, since one page often has one for a phone and one for a computer."""
        name, steps = article.methods[place]
        title = f"{article.title}: {name}".strip(": ")
        try:
            platform = _platform(work, title, " ".join(step.text for step in steps))
        except Filtered as verdict:
            return verdict
        outline = _outline(work, title, [step.text for step in steps])
        pictures = (partial(pages.store_picture, work, article, steps[s.piece - 1].images) for s in outline.steps)
        return platform, outline.task, list(map(Scene, (step.description for step in outline.steps), pictures))

    methods = work.each(read, range(len(article.methods)))
    if all(isinstance(method, Filtered) for method in methods):
        raise Filtered("relevance", str(methods[0]))
    for method in methods:
        if isinstance(method, Filtered):
            work.drop(method.stage, str(method))
        else:
            yield method


def _platform(work: Work, title: str, text: str) -> str:
    reply = work.ask("relevance", [PROMPTS("relevance", title=title, text=text[:OPENING_CHARACTERS])], Platform)
    if reply.platform == "other":
        raise Filtered("relevance", reply.reasoning)
    return reply.platform


def _outline(work: Work, title: str, pieces: Sequence[str]) -> Outline:
    numbered = "\n".join(f"{number}. {piece[:PIECE_CHARACTERS]}" for number, piece in enumerate(pieces, 1))
    return work.ask("steps", [PROMPTS("steps", title=title, pieces=numbered)], Outline, pieces=len(pieces))


def _label(work: Work, task: str, platform: str, scene: Scene) -> Found | None:
    """None splits the trajectory."""
    try:
        path = scene.store()
        with Image.open(work.campaign.out / path) as stored:
            image = stored.convert("RGB")
        if not work.ask("screenshot", [Still(image), PROMPTS("screenshot")], IsScreenshot).is_screenshot:
            raise Filtered("screenshot", "its picture is not a screenshot")
        thought, action = agent.decide(work, image, task, scene.description, platform)
        if action.type == "wait" or action.status == GIVE_UP.status:
            raise Filtered("label", "the agent waits" if action.type == "wait" else "the agent calls the user")
        if (score := agent.score(work, image, task, thought, action)) < (least := work.settings.tongui.min_score):
            raise Filtered("score", f"it scores {score}, under {least}")
    except Filtered as verdict:
        work.drop(verdict.stage, f"{scene.description!r}: {verdict}")
        return None
    except Halt:
        raise
    except (BadReply, InputError) as error:
        work.reject(repr(scene.description), error)
        return None
    notes: dict[str, float | str] = {"score": score, "instruction": scene.description}
    if key := scene.keyframe:
        notes["screenshot_time"] = round(key.shown, 3)
    time = round(key.acted or key.shown, 3) if key else None
    # A step with a description is also a grounding sample, and a segment's words may name several elements.
    return Found(Step(image=path, action=action, time=time, thought=thought.strip() or None), notes)


def demands(source: Source, seconds: float, settings: Settings) -> Iterator[Demand]:
    yield from metadata.demands(source)
    steps = seconds / 60 * settings.actions_per_minute if source.kind == "video" else ARTICLE_STEPS
    yield Demand("relevance", 1, Load(PROMPTS.tokens("relevance") + 650), 300)
    yield Demand("steps", 1, Load(PROMPTS.tokens("steps") + 200 + 40 * steps), 600 + 25 * steps)
    for stage, schema, output in (("screenshot", 60, 150), ("label", 600, 450), ("score", 200, 300)):
        yield Demand(stage, steps, Load(PROMPTS.tokens(stage) + schema, images=1, pixels=1920 * 1080), output)


STAGES = ("metadata", "relevance", "steps", "screenshot", "label", "score")
ROUTE = Route(mine, STAGES, demands, metadata.select, max_seconds=600, articles=True)
