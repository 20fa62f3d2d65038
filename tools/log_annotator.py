"""Answers to Video2GUI's questions, read from a recording's input log instead of its pixels.

It stands in for a model whose only fault is its timing, so it tests the pipeline and not a model's judgement.
"""

import json
import random
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from data_prep.mining.filters.quality import DIMENSIONS
from data_prep.mining.settings import load_settings
from data_prep.mining.sources.captions import clock, parse_clock
from data_prep.mining.video2gui.actions import TYPES
from data_prep.mining.video2gui.extraction import windows
from data_prep.records.geometry import Box, Point
from data_prep.records.jsonl import read_lines, record_files
from data_prep.records.schema import Step, Trajectory
from data_prep.video.clips import Span
from tools.loopback import Question

NAMES = {ours: theirs for theirs, ours in reversed(TYPES.items())} | {"key": "hotkey"}


@dataclass
class LogAnnotator:
    tasks: Sequence[Trajectory]
    windows: Sequence[Sequence[Span]]  # What each part shows. An action outside them all is never reported.
    error: int = 1  # Seconds, on top of rounding.
    seed: int = 0

    @classmethod
    def of(cls, truth: Path, spans: Sequence[Span]) -> "LogAnnotator":
        """From what `import recording` wrote, for a video of which these stretches are sent."""
        tasks = [Trajectory.model_validate(line.json()) for path in record_files([truth]) for line in read_lines(path)]
        return cls(tasks, windows(spans, load_settings().window_seconds))

    def __call__(self, question: Question) -> dict[str, Any]:
        if question.schema == "Extraction":
            return self._extract(question.text)
        if question.schema == "Grounding":
            return self._ground(question.text)
        if question.schema == "Relevance":
            return {
                "reasoning": "By its title.",
                "is_gui_content": "tutorial" in question.text.lower(),
                "confidence": 1,
            }
        return {"scores": {name: {"reasoning": "Good.", "score": 4} for name in DIMENSIONS}, "overall_summary": "Good."}

    def _extract(self, prompt: str) -> dict[str, Any]:
        part, start, stop = _groups(r"(?s)part (\d+) of.*?runs from ([\d:.]+) to ([\d:]+)", prompt)
        spans, first, last = self.windows[int(part) - 1], parse_clock(start), parse_clock(stop)
        earlier = json.loads(_groups(r"<earlier_tasks>\n(.*)\n", prompt)[0]) if "<earlier_tasks>" in prompt else []
        known, tasks, latest = [task["instruction"] for task in earlier], list[dict[str, Any]](), first
        for number, task in enumerate(self.tasks):
            actions, steps = [], [step for step in task.steps if step.action.type != "finish"]
            for place, step in enumerate(steps):
                if not any(a <= (time := step.time or 0) < b for a, b in spans):
                    continue
                shown = first + sum(min(max(time - a, 0), b - a) for a, b in spans)
                error = random.Random(f"{self.seed} {number} {place}").randint(-self.error, self.error)
                latest = min(max(round(shown) + error, latest), last)
                actions.append(_action(NAMES[step.action.type], latest, f"{step.description} [{number}.{place}]", step))
                if step is steps[-1]:
                    actions.append(_action("finish", min(latest + 1, last), "Finish", None))
            if actions:
                if known[-1:] != [task.task]:
                    known.append(task.task)
                about = {"dense_caption": f"Someone does this: {task.task}", "plan": "1. Do it.", "platform": "linux"}
                tasks.append({"task_id": len(known) - 1, "instruction": task.task, "software": "Demo", **about})
                tasks[-1]["user_actions"] = actions
        return {"shots": [], "tasks": tasks}

    def _ground(self, prompt: str) -> dict[str, Any]:
        number, place, names = _groups(r"\[(\d+)\.(\d+)\]\nPoints wanted: (.*)", prompt)
        action = self.tasks[int(number)].steps[int(place)].action
        points = zip(names.split(", "), (action.point, action.end), strict=False)
        return {"feasible": True, "predictions": [_prediction(name, at, action.box) for name, at in points if at]}


def _groups(pattern: str, text: str) -> tuple[str, ...]:
    found = re.search(pattern, text)
    assert found, f"the prompt no longer matches {pattern}"
    return found.groups()


def _action(name: str, seconds: float, instruction: str, step: Step | None) -> dict[str, Any]:
    given = step.action.model_dump(include={"text", "direction"}) if step else {"status": "success"}
    if step and step.action.keys:
        given["keys"] = "+".join(step.action.keys)
    reasons = {"action_reason": "I need this next.", "core_change": "It changes.", "core_change_reason": "It should."}
    fields = {"timestamp": clock(seconds), "action_type": name, "grounding_instruction": instruction}
    return {**fields, "action_parameters": given, **reasons}


def _prediction(name: str, point: Point, box: Box | None) -> dict[str, Any]:
    edges = box if box and box.contains(point) else (*point, *point)
    bounds = {
        edge: round(1000 * value) for edge, value in zip(("x_min", "y_min", "x_max", "y_max"), edges, strict=True)
    }
    centre = {"y": round(1000 * point.y), "x": round(1000 * point.x)}
    return {"point_name": name, "center_point": centre, "bounding_box": bounds}
