"""AgentNet (xlang-ai/OpenCUA): one task a line, each step with pyautogui code in coordinates from 0 to 1."""

from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.importers.episodes import Gap, episode, steps, within_limit
from data_prep.importers.pyautogui import Interpreter, Unsayable
from data_prep.records.schema import Record

SOURCE = {"dataset": "AgentNet", "licence": "MIT"}


def convert(item: Item, context: Context) -> list[Record]:
    task, interpreter, parts = item.load(), Interpreter(), []
    for step in sorted(within_limit(task["traj"]), key=lambda step: step["index"]):
        value, image = step["value"], context.find(step["image"], item.path)
        good = value.get("last_step_correct") is not False and not value.get("last_step_redundant")
        try:
            actions = interpreter.actions(value["code"])
            parts += steps(image, actions, good, description=value.get("action"), thought=value.get("thought"))
        except Unsayable as error:
            parts.append(Gap(str(error)))
    goal = task.get("instruction") or task["natural_language_task"]
    return episode(context, task["task_id"], goal, parts, platform="desktop", source=SOURCE)


IMPORTER = Importer(("*.jsonl", "*.json"), convert, skip=("meta_data*",))
