"""Tasks and their actions, read from the video a window at a time."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from data_prep.mining.annotators.base import BadReply, Refused
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.excerpt import Excerpt
from data_prep.mining.sources.captions import clock, parse_clock
from data_prep.mining.video2gui.replies import Extraction, Task, UserAction
from data_prep.mining.work import Work
from data_prep.video.clips import Span

PROMPTS = Prompts(__file__)
SHORTEST_WINDOW = 0.5  # Seconds. Less is what rounding leaves over.


@dataclass
class Sighting:
    action: UserAction
    time: float  # In the source video.


@dataclass
class Thread:
    """A task followed through the windows. None stands where actions are known to be missing."""

    task: Task
    actions: list[Sighting | None] = field(default_factory=list)

    @property
    def finished(self) -> bool:
        return bool(self.actions and (last := self.actions[-1]) and last.action.action_type == "finish")


def windows(spans: Iterable[Span], seconds: float) -> list[list[Span]]:
    """Windows end where the screen was still, unless it is busy for longer than a window."""
    packed: list[list[Span]] = []
    room = 0.0
    for start, stop in spans:
        while stop - start >= SHORTEST_WINDOW:
            length = min(stop - start, seconds)
            if length > room:
                packed.append([])
                room = seconds
            packed[-1].append((start, start + length))
            start, room = start + length, room - length
    return packed


def extract(work: Work, spans: Sequence[Span]) -> list[Thread]:
    threads: list[Thread] = []
    parts, heard = windows(spans, work.settings.window_seconds), 0.0
    for number, window in enumerate(parts, 1):
        clip = work.excerpt(window, first=window[0][0] if work.settings.paper else 0)
        prompt = PROMPTS(
            "extract",
            part=number,
            parts=len(parts),
            start=clock(clip.first),
            stop=clock(round(clip.first + clip.duration)),
            cuts="" if work.settings.paper else " Stretches in which nothing moved have been cut out.",
            history=_history(threads, times=work.settings.paper),
            captions=clip.narration(work.captions, since=heard),
        )
        heard = window[-1][1]
        try:
            _join(threads, _watch(work, clip, prompt), clip, work)
        except BadReply as error:
            work.reject(f"from {clock(window[0][0])} to {clock(heard)}", error)
            if threads and not threads[-1].finished:
                threads[-1].actions.append(None)
    return threads


def _watch(work: Work, clip: Excerpt, prompt: str) -> Extraction:
    try:
        return work.ask("extract", [clip, prompt], Extraction, window=(clip.first, clip.first + clip.duration))
    except Refused:
        raise
    except BadReply:  # One bad action need not cost the window: read the same cached replies, more leniently.
        return work.ask("extract", [clip, prompt], Extraction)


def _join(threads: list[Thread], reply: Extraction, clip: Excerpt, work: Work) -> None:
    for place, task in enumerate(reply.tasks):
        if place == 0 and threads and _continues(threads[-1], task, len(threads) - 1):
            if threads[-1].finished:  # It only seemed so where the window ended.
                threads[-1].actions.pop()
            threads[-1].task = task
        else:
            threads.append(Thread(task))
        for action, fault in task.checked(clip.first, clip.first + clip.duration):
            if fault:
                work.reject(f"from {clock(clip.timeline.spans[0][0])}", f"extract: {fault}")
                threads[-1].actions.append(None)
            elif action.action_type != "finish" or action is task.user_actions[-1]:
                time = clip.timeline.to_source(parse_clock(action.timestamp) - clip.first)
                earlier = (sighting.time for sighting in threads[-1].actions if sighting)
                threads[-1].actions.append(Sighting(action, max([time, *earlier])))  # Order outranks a rounded time.


def _continues(thread: Thread, task: Task, id: int) -> bool:
    """Models also forget the id, or count from 0 again, so the instruction has a say."""
    same_id, same_words = task.task_id == id, task.instruction == thread.task.instruction
    return (same_id and same_words) if thread.finished else (same_id or same_words)


def _history(threads: Sequence[Thread], times: bool) -> str:
    if not threads:
        return "Number the tasks from 0."
    hidden = set() if times else {"timestamp"}  # Each clip has its own clock.
    tasks = [
        thread.task.model_dump()
        | {
            "task_id": id,
            "user_actions": [s.action.model_dump(exclude=hidden, exclude_none=True) for s in thread.actions if s],
        }
        for id, thread in enumerate(threads)
    ]
    return PROMPTS("history", tasks=json.dumps(tasks, ensure_ascii=False), last=len(tasks) - 1, next=len(tasks))
