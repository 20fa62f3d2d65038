"""VideoAgentTrek's `*_trajectory.json`: Qwen tool calls, each in pixels of its own resized frame, with inline frames.

The export names no task and does not keep its actions in order. So each action becomes a step of its own, whose task is
its description, unless the user vouches for the order and gives a task.
"""

import base64
from typing import Any

from data_prep.errors import reason
from data_prep.importers.base import Importer, Item, whole_file
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, steps
from data_prep.records.geometry import Size
from data_prep.records.schema import Record, Step
from data_prep.samples.dialects.qwen import Qwen


def convert(item: Item, context: Context) -> list[Record]:
    row = item.load()
    id, groups = row["video_id"], [_steps(action, context) for action in row["valid_actions"]]
    fields: dict[str, Any] = {"platform": "desktop", "source": {"dataset": "VideoAgentTrek", "video": id}}
    if task := context.options["task"]:
        return episode(context, id, task, [part for group in groups for part in group], **fields)
    records = []
    for number, group in enumerate(groups):
        if isinstance(first := group[0], Step) and first.description:
            records += episode(context, f"{id}/{number}", first.description, group[:1], **fields)
        else:
            context.losses.append(
                f"action {number + 1}: {first.reason if isinstance(first, Gap) else 'no description'}"
            )
    return records


def _steps(action: dict[str, Any], context: Context) -> list[Step | Gap]:
    calls = [{key: value for key, value in call.items() if key != "index"} for call in action["parsed_actions"]]
    try:  # Where its model gave no arguments, the export keeps the bare type.
        actions = list(Qwen().actions(calls, Size(action["resized_width"], action["resized_height"])))
    except (ValueError, LookupError, TypeError) as error:
        return [Gap(reason(error))]
    image = context.store(base64.b64decode(action["keyframes"]["start_frame"]["base64"].rpartition(",")[2]))
    said = action.get("inner_monologue") or {}
    return steps(image, actions, description=said.get("action_description"), thought=said.get("thought"))


IMPORTER = Importer(("*_trajectory.json",), convert, whole_file, {"task": ""})
