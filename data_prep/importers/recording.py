"""A screen recording with its input log: one folder with a video, `events.jsonl` and `metadata.json`."""

import hashlib
import math
import os
from collections.abc import Iterator
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING

from data_prep.errors import InputError
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.input_actions import Gesture, reduce_events
from data_prep.importers.input_log import InputLog, Task
from data_prep.records.actions import Action
from data_prep.records.jsonl import read_json
from data_prep.records.schema import Step, Trajectory
from data_prep.video.screenshots import save_screenshots

if TYPE_CHECKING:
    from data_prep.video.reader import Video
    from data_prep.video.scan import Scan

VIDEO_SUFFIXES = (".mp4", ".mkv", ".mov", ".webm", ".avi", ".flv")
COMPANIONS = ("metadata.json", "task_name.json", "README.md")
MAX_STRETCH = 0.02  # A video of another shape than the screen shows only part of it, or has bars.
WITHHELD = "********"
VERBS = {"click": "Click", "double_click": "Double-click", "right_click": "Right-click", "drag": "Drag"}


class Recording:
    """Everything is worked out once for all of its tasks, and only when one of them is converted."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.videos = [found for found in sorted(path.parent.glob("[!.]*")) if found.suffix.lower() in VIDEO_SUFFIXES]

    @cached_property
    def log(self) -> InputLog:
        return InputLog(self.path)

    @cached_property
    def tasks(self) -> list[Task]:
        times = self.log.video_time
        listed = [
            t.model_copy(update={"start": times(t.start), "stop": times(t.stop)}) for t in self.log.metadata.tasks
        ]
        return listed or [Task(instruction=_instruction(self.path.parent), start=-math.inf, stop=math.inf)]

    @cached_property
    def gestures(self) -> list[Gesture]:
        gestures = reduce_events(self.log)
        filmed = [gesture for gesture in gestures if 0 < gesture.start <= self.video.duration]
        # Starting and stopping the recorder falls outside the video; more than that means another clock or video.
        if len(gestures) - len(filmed) > min(3, len(filmed)):
            raise InputError(
                f"{len(gestures) - len(filmed)} of {len(gestures)} actions fall outside the video, which lasts "
                f"{self.video.duration:.0f} s; check video_start_timestamp in metadata.json"
            )
        self._withhold_secrets(filmed)
        return filmed

    def _withhold_secrets(self, gestures: list[Gesture]) -> None:
        """A blank echo means a secret only if other typing shows. Otherwise the video may just miss the field."""
        from data_prep.video.masking import shown_as

        ends = [*(gesture.start for gesture in gestures), self.video.duration][1:]
        echoes = [
            shown_as(self.video, gesture.parameters.get("text", ""), gesture.start, gesture.stop, end)
            for gesture, end in zip(gestures, ends, strict=True)
        ]
        secret = ("marks", "nothing") if "text" in echoes else ("marks",)
        for gesture, echo in zip(gestures, echoes, strict=True):
            if echo in secret:
                gesture.parameters["text"], gesture.partial = WITHHELD, True

    @cached_property
    def video(self) -> "Video":
        try:
            from data_prep.video.reader import Video
        except ImportError as error:
            raise InputError("reading videos needs the mine extra: pip install 'megatron-gui[mine]'") from error
        if len(found := self.videos) != 1:
            raise InputError(f"{self.path.parent} must hold one video beside its log, but holds {len(found)}")
        video, screen = Video(found[0]), self.log.metadata
        if abs(video.size.width / video.size.height * screen.screen_height / screen.screen_width - 1) > MAX_STRETCH:
            raise InputError(
                f"the video is {video.size.width} x {video.size.height} but the screen was {screen.screen_width:g} x "
                f"{screen.screen_height:g}, so the log's points cannot be placed; record the whole screen and no more"
            )
        return video

    @cached_property
    def scan(self) -> "Scan":
        video = self.video
        from data_prep.video.scan import scan

        return scan(video)


def _instruction(folder: Path) -> str:
    """Where AgentNet's tool and DuckTrack each keep what the person wrote."""
    if (named := folder / "task_name.json").exists():
        fields = read_json(named)
        text = fields.get("task_name") or fields.get("description") or ""
    else:
        text = (folder / "README.md").read_text("utf-8-sig") if (folder / "README.md").exists() else ""
    if not text.strip():
        raise InputError(f"nothing says what the task was; write it in {folder / 'README.md'}")
    return " ".join(text.split()).lstrip("# ")


def items(path: Path) -> Iterator[Item]:
    recording = Recording(path)
    try:
        count = len(recording.tasks)
    except ValueError:
        count = 1  # Converting it meets the same error, and rejects this recording alone.
    for number in range(1, count + 1):
        yield Item(path, partial(lambda found: found, recording), number=number)


def convert(item: Item, context: Context) -> Trajectory:
    recording: Recording = item.load()
    for path in [*(recording.videos or [item.path.parent]), *map(item.path.with_name, COMPANIONS)]:
        context.watched.add(path)
    assert item.number is not None
    task = recording.tasks[item.number - 1]
    gestures = [gesture for gesture in recording.gestures if task.start <= gesture.start < task.stop]
    if not gestures:
        raise InputError("the log holds no click, scroll or key for this task")
    previous = max((gesture.stop for gesture in recording.gestures if gesture.start < task.start), default=0.0)
    times, steps = [], []
    for gesture in gestures:
        if not gesture.on_screen:
            raise InputError(f"the {gesture.type} at {gesture.start:.1f} s is outside the recorded screen")
        times.append(recording.scan.screenshot_time(gesture.start, gesture.action.point, after=previous))
        verb = gesture.target and VERBS.get(gesture.type)
        description = f"{verb} {gesture.target}" if verb else None
        steps.append((gesture.action, gesture.start, description, gesture.partial))
        previous = gesture.stop
    if task.status:
        times.append(min(task.stop, recording.video.duration))
        steps.append((Action(type="finish", status=task.status), times[-1], None, False))
    log = context.relative(item.path)
    name = f"{item.path.resolve().parent.name}-{hashlib.sha256(os.fsencode(log)).hexdigest()[:8]}"
    paths = save_screenshots(recording.video, times, context.out, f"images/recording-{name}")
    for image in paths:
        context.watched.add(context.out / image)
    return Trajectory(
        id=f"{name}-{item.number}",
        task=task.instruction,
        platform="desktop",
        app=recording.log.metadata.app,
        source={"video": name, "log": log, "steps": [{"screenshot_time": round(time, 3)} for time in times]},
        steps=[
            Step(image=path, action=action, time=round(time, 3), description=text, context_only=partial or None)
            for path, (action, time, text, partial) in zip(paths, steps, strict=True)
        ],
    )


IMPORTER = Importer(("events.jsonl",), convert, items, files_per_unit=1)
