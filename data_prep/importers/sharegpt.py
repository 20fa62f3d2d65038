"""ShareGPT conversations as LLaMA-Factory and ms-swift read them, under either spelling of the keys."""

from typing import Any

from data_prep.errors import InputError
from data_prep.importers.base import Importer, Item
from data_prep.importers.context import Context
from data_prep.records.schema import Chat, Message, Role, TextPart
from data_prep.samples.coordinates import may_hold_pixels

ROLES: dict[str, Role] = {
    "system": "system",
    "human": "user",
    "user": "user",
    "gpt": "assistant",
    "assistant": "assistant",
}
# Dropping one of these would train on a conversation other than the one in the file.
UNSUPPORTED = ("tools", "videos", "audios", "objects", "chosen", "rejected")


def convert(item: Item, context: Context) -> Chat:
    row = item.load()
    if key := next((key for key in UNSUPPORTED if row.get(key)), None):
        raise InputError(f"`{key}` is not supported: write it into the messages' text, or leave the row out")
    messages = [_message(turn) for turn in row.get("messages") or row["conversations"]]
    if row.get("system") and messages and messages[0].role != "system":
        messages.insert(0, Message(role="system", content=row["system"]))
    names = row.get("images") or row.get("image") or []
    unit = context.choice("coordinates", "unknown", "pixels", "keep")
    texts = (part.text for message in messages for part in message.parts() if isinstance(part, TextPart))
    placed = names and unit != "keep" and any(map(may_hold_pixels, texts))
    return Chat(
        id=str(row.get("id", item.id)),
        images=[context.find(name, item.path) for name in ([names] if isinstance(names, str) else names)],
        messages=messages,
        coordinates=unit if placed else None,
        source={"dataset": item.path.name},
    )


def _message(turn: dict[str, Any]) -> Message:
    role, content = (turn["from"], turn["value"]) if "from" in turn else (turn["role"], turn["content"])
    if (name := role.strip().lower()) not in ROLES:
        raise InputError(f"role {role!r} is not supported; the roles are {', '.join(ROLES)}")
    if turn.get("loss") is False or turn.get("tool_calls"):
        raise InputError("a turn with `loss: false` or `tool_calls` is not supported")
    return Message(role=ROLES[name], content=content)


IMPORTER = Importer(("*.json", "*.jsonl"), convert, options={"coordinates": "unknown"}, skip=("dataset_info.json",))
