"""A file of predictions: one line a case, appended as each comes."""

import json
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.errors import InputError, reason
from data_prep.importers.base import rows
from data_prep.records.actions import Action
from megatron_gui.evaluation.benchmarks.grounding import REFUSAL

KEYS = ("point", "action", "reply", "reward")


class Prediction(NamedTuple):
    action: Action | None  # None if it is unparsable.
    reply: str | None = None
    reward: float | None = None  # Of a live episode.


def read_predictions(path: Path) -> dict[str, Prediction]:
    """A point is 0 to 1; with both numbers below zero it is a refusal, as in OSWorld-G."""
    if not path.is_file():
        raise InputError(f"{path} does not exist")
    found: dict[str, Prediction] = {}
    points = beyond = 0
    for item in rows(path):
        try:
            row = item.load()
            id, action, point = str(row["id"]), row.get("action"), row.get("point")
            if id in found or not any(key in row for key in KEYS):
                raise InputError(f"id {id} comes twice" if id in found else "it has neither `point` nor `action`")
            if point is not None:
                x, y = map(float, point)
                points, beyond = points + 1, beyond + (max(x, y) > 2)
                action = REFUSAL if x < 0 and y < 0 else None
                with suppress(ValueError):
                    action = action or Action(type="click", point=(x, y))
            found[id] = Prediction(action and Action.model_validate(action), row.get("reply"), row.get("reward"))
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise InputError(f"{path}:{item.line or item.number}: {reason(error)}") from error
    if beyond > points / 2:
        raise InputError(f"{beyond} of the {points} points in {path} look like pixels; they must run from 0 to 1")
    return found


def resume(path: Path) -> dict[str, Prediction]:
    """Those that an earlier run saved, less a last line that a kill cut short."""
    with path.open("ab+") as file:
        file.seek(0)
        file.truncate(file.read().rfind(b"\n") + 1)
    return read_predictions(path)


@contextmanager
def appending(path: Path) -> Iterator[Callable[[str, Prediction], None]]:
    with path.open("a", encoding="utf-8") as file:

        def write(id: str, prediction: Prediction) -> None:
            row: dict[str, Any] = {"id": id, "reply": prediction.reply}
            if (action := prediction.action) and action.type == "click":
                row["point"] = action.point
            elif action:
                row["action"] = action.model_dump(exclude_none=True)
            if prediction.reward is not None:
                row["reward"] = prediction.reward
            print(json.dumps(row, ensure_ascii=False), file=file, flush=True)

        yield write
