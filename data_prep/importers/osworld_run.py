"""OSWorld's result folders. `traj.jsonl` names the screenshot taken after each action, so a step gets the last one."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.importers.base import Importer, Item, rows
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, steps, within_limit
from data_prep.importers.pyautogui import Interpreter, Unsayable, finish
from data_prep.records.actions import Action
from data_prep.records.jsonl import read_json
from data_prep.records.schema import Record, Step

WORDS = {"WAIT": Action(type="wait"), "DONE": finish("success"), "FAIL": finish("failure")}


def items(path: Path) -> Iterator[Item]:
    yield Item(path, lambda: [row.load() for row in rows(path)])


def convert(item: Item, context: Context) -> list[Record]:
    folder = item.path.parent
    if not context.flag("failed") and not _passed(folder / "result.txt", context):
        return []
    config, parts, interpreter = _config(folder, context), list[Step | Gap](), Interpreter()
    before = min((path.name for path in folder.glob("step_0_*.png")), default=None)
    for row in within_limit([row for row in item.load() if "action" in row]):
        image, code = context.find(before or row["screenshot_file"], item.path), row["action"].strip()
        try:
            actions = [WORDS[code.upper()]] if code.upper() in WORDS else interpreter.actions(code, context.size(image))
            comment = re.match(r"#\s*(.+)", code)
            parts += steps(image, actions, bool(before), description=comment and comment[1], thought=_thought(row))
        except Unsayable as error:
            parts.append(Gap(str(error)))
        before = row["screenshot_file"]
    fields: dict[str, Any] = {
        "platform": "desktop",
        "app": config.get("snapshot"),
        "source": {"dataset": "OSWorld run"},
    }
    return episode(context, folder.name, config["instruction"], parts, **fields)


def _passed(path: Path, context: Context) -> bool:
    if not context.watched.add(path):
        raise InputError(f"{path} is missing, so the run's outcome is unknown; --set failed=true takes every run")
    score = path.read_text(encoding="utf-8-sig").strip().lower()
    return score == "true" or (score != "false" and float(score) >= 1)


def _config(folder: Path, context: Context) -> dict[str, Any]:
    tasks = context.options["tasks"]
    for path in [folder / "config.json", *(Path(tasks).rglob(f"{folder.name}.json") if tasks else ())]:
        if context.watched.add(path):
            return read_json(path)
    raise InputError("the run has no config.json; name OSWorld's evaluation_examples folder with --set tasks=DIR")


def _thought(row: dict[str, Any]) -> str | None:
    """The planner's code is left out: its coordinates are guesses that a grounding model then replaced."""
    response = row.get("response")
    prose = re.sub(r"(Action:\s*)?```.*", "", response, flags=re.DOTALL) if isinstance(response, str) else ""
    prose = prose.rpartition("Thought:")[2].partition("\nAction:")[0].strip()
    return prose if prose and prose.upper() not in WORDS and "pyautogui." not in prose else None


IMPORTER = Importer(("traj.jsonl",), convert, items, {"failed": "false", "tasks": ""})
