"""The method of VideoAgentTrek (arXiv 2510.19488)."""

from collections.abc import Iterator, Sequence
from functools import partial
from itertools import groupby

from data_prep.mining.annotators.base import BadReply, Load, Still
from data_prep.mining.operations import Operation, marked
from data_prep.mining.routes import Demand, Route
from data_prep.mining.settings import Settings
from data_prep.mining.sources.captions import Caption, clock, said
from data_prep.mining.sources.source import Source
from data_prep.mining.timing import LASTING, Moment, changed_between, moments, screenshot_time
from data_prep.mining.video2gui.actions import TYPES
from data_prep.mining.videoagenttrek import video2action
from data_prep.mining.videoagenttrek.replies import Correction, Event, Events, Goal, Monologue, Validation
from data_prep.mining.videoagenttrek.screen_filter import screen_filter
from data_prep.mining.videoagenttrek.video2action import AFTERMATH, PROMPTS
from data_prep.mining.work import Filtered, Found, Work
from data_prep.records.actions import Action
from data_prep.records.calls import split_keys
from data_prep.records.schema import Record, Step
from data_prep.video.clips import Span

CONTEXT = 60  # Seconds of speech on each side of an action.
EDGE = 0.5  # Seconds. Typing that comes this near to both sides of a clip's edge is one event.


def mine(work: Work) -> Iterator[Record]:
    if not (spans := screen_filter(work)):
        raise Filtered("screen", "no cursor stays on the screen for six seconds")
    captions = work.transcript()
    by_span = work.each(partial(_steps, work, captions), spans)

    # The paper names no task. Each unbroken run of steps gets its own.
    runs = [[step for step in run if step] for steps in by_span for present, run in groupby(steps, bool) if present]
    for number, (run, task) in enumerate(zip(runs, work.each(partial(_task, work), runs), strict=True)):
        if task:
            yield from work.trajectories(number, task, run, "desktop")


def _steps(work: Work, captions: Sequence[Caption], span: Span) -> list[Found | None]:
    """None stands where something happened that is not known."""
    events = _join(work.each(partial(_detect, work), clips := video2action.clips(*span)), clips)
    actions = work.each(lambda event: _parameterise(work, event) if event else None, events)
    known = [(event, action) for event, action in zip(events, actions, strict=True) if event and action]
    times = [event.start_time for event, _ in known]
    if work.settings.paper:
        when = list(map(Moment, times))
    else:
        when = moments(work.scan, [action.type for _, action in known], times, [action.point for _, action in known])
    explained = iter(work.each(lambda pair: _explain(work, captions, *pair[0], pair[1]), zip(known, when, strict=True)))
    return [next(explained) if action else None for action in actions]


def _detect(work: Work, clip: Span) -> list[Event] | None:
    start, stop = clip
    if not work.settings.paper and not any(c.start < stop + AFTERMATH and c.stop >= start for c in work.scan.changes):
        return []
    try:
        reply = work.ask("detect", video2action.detection_question(work.video, clip), Events, seconds=stop - start)
    except BadReply as error:
        work.reject(f"from {clock(start)} to {clock(stop)}", error)
        return None
    return [
        event.model_copy(update={"start_time": start + event.start_time, "end_time": start + event.end_time})
        for event in sorted(reply.events, key=lambda event: event.start_time)
    ]


def _join(detected: Sequence[list[Event] | None], clips: Sequence[Span]) -> list[Event | None]:
    events: list[Event | None] = []
    for found, (edge, _) in zip(detected, clips, strict=True):
        last = events[-1] if events else None
        if found and last and max(edge - last.end_time, found[0].start_time - edge) <= EDGE:
            same = last.action_type == found[0].action_type
            if same and TYPES[last.action_type] in LASTING:
                last.end_time = found.pop(0).end_time
        events += [None] if found is None else found
    return events


def _parameterise(work: Work, event: Event) -> Action | None:
    try:
        return work.ask("parameters", video2action.parameter_question(work.video, event), Operation).action()
    except BadReply as error:
        work.reject(event.start_time, error)
        return None


def _explain(work: Work, captions: Sequence[Caption], event: Event, action: Action, moment: Moment) -> Found | None:
    start, stop, shown = event.start_time, event.end_time + AFTERMATH, event.start_time
    if not work.settings.paper:
        shown = start = screenshot_time(work.scan, moment, None)
        stop = max(stop, moment.time + AFTERMATH)
        clean = screenshot_time(work.scan, moment, action.point)
        if not changed_between(work.scan, clean, start, action.point):
            shown = clean
    before, after = work.video.frames_at([shown, stop])  # What is checked is what is stored.
    frames, during = [marked(before, action), Still(after)], said(captions, start, stop)
    try:
        check = work.ask("validate", [*frames, PROMPTS("validate", action=_told(action), during=during)], Validation)
        if not (checked := _checked(work, action, check)):
            work.drop("validate", f"{action.type} at {clock(start)}: {check.reason}")
            return None
        speech = {"before": said(captions, start - CONTEXT, start), "after": said(captions, stop, stop + CONTEXT)}
        prompt = PROMPTS("monologue", action=_told(checked), hint=check.content_details, during=during, **speech)
        voice = work.ask("monologue", [*frames, prompt], Monologue)
    except BadReply as error:
        work.reject(start, error)
        return None
    words = {"description": voice.action_description, "thought": voice.thought}
    step = Step(image=work.screenshot(shown), action=checked, time=round(moment.time, 3), **words)
    return Found(step, {"screenshot_time": round(shown, 3), "restored": checked != action})


def _checked(work: Work, action: Action, check: Validation) -> Action | None:
    if not check.valid or action.type in ("wait", "finish"):
        return None
    if check.content_valid:
        return action
    if action.type not in ("type", "key"):
        return None
    prompt = PROMPTS("restore", action=_told(action), details=check.content_details, reason=check.reason)
    fix = work.ask("validate", [prompt], Correction)
    if action.type == "type":
        return Action(type="type", text=fix.text) if fix.text else None
    return Action(type="key", keys=keys) if (keys := split_keys(fix.keys or "")) else None


def _told(action: Action) -> str:
    return action.model_dump_json(exclude_none=True)


def _task(work: Work, run: Sequence[Found]) -> str | None:
    steps = "\n".join(f"{number}. {found.step.description}" for number, found in enumerate(run, 1))
    try:
        return work.ask("task", [PROMPTS("task", title=work.source.title, steps=steps)], Goal).task
    except BadReply as error:
        work.reject(run[0].step.time or 0, error)
        return None


def demands(source: Source, seconds: float, settings: Settings) -> Iterator[Demand]:
    def load(stage: str, frames: int, side: int, more_text: int = 0) -> Load:
        return Load(PROMPTS.tokens(stage) + 300 + more_text, frames, frames * side**2 * 9 / 16)

    actions, clips = seconds / 60 * settings.actions_per_minute, len(video2action.clips(0, seconds))
    yield Demand("detect", clips, load("detect", 40, video2action.DETECTION_SIDE), 500)
    yield Demand("parameters", actions, load("parameters", 20, video2action.PARAMETER_SIDE), 300)
    yield Demand("validate", actions, load("validate", 2, 1920), 400)
    yield Demand("monologue", actions, load("monologue", 2, 1920, more_text=500), 500)
    yield Demand("task", 1 + actions / 10, load("task", 0, 0), 300)


ROUTE = Route(mine, ("detect", "parameters", "validate", "monologue", "task"), demands)
