"""ShareGPT conversations as LLaMA-Factory and ms-swift read them, under either spelling of the keys."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.importers.base import ImageFinder, Importer, Item, array_or_lines
from data_prep.records.schema import Chat, Message, Role

ROLES: dict[str, Role] = {
    "system": "system",
    "human": "user",
    "user": "user",
    "gpt": "assistant",
    "assistant": "assistant",
}
# Dropping one of these would train on a conversation other than the one in the file.
UNSUPPORTED = ("tools", "videos", "audios", "objects", "chosen", "rejected")


def items(path: Path) -> Iterator[Item]:
    if path.name != "dataset_info.json":
        yield from array_or_lines(path)


def convert(item: Item, images: ImageFinder) -> Chat:
    row = item.load()
    if key := next((key for key in UNSUPPORTED if row.get(key)), None):
        raise InputError(f"`{key}` is not supported: write it into the messages' text, or leave the row out")
    messages = [_message(turn) for turn in row.get("messages") or row["conversations"]]
    if row.get("system") and messages and messages[0].role != "system":
        messages.insert(0, Message(role="system", content=row["system"]))
    names = row.get("images") or row.get("image") or []
    folders = (item.path.parent, item.path.parent.parent)  # LLaMA-Factory's paths may start with its data folder.
    return Chat(
        id=str(row.get("id", f"{item.path.stem}-{item.line or item.number}")),
        images=[images.find(name, *folders) for name in ([names] if isinstance(names, str) else names)],
        messages=messages,
        source={"dataset": item.path.name},
    )


def _message(turn: dict[str, Any]) -> Message:
    role, content = (turn["from"], turn["value"]) if "from" in turn else (turn["role"], turn["content"])
    if role.lower() not in ROLES:
        raise InputError(f"role {role!r} is not supported; the roles are {', '.join(ROLES)}")
    if turn.get("loss") is False or turn.get("tool_calls"):
        raise InputError("a turn with `loss: false` or `tool_calls` is not supported")
    return Message(role=ROLES[role.lower()], content=content)


IMPORTER = Importer((".json", ".jsonl"), items, convert)
