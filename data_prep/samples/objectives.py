"""Video2GUI's three objectives, and ready-made conversations.

Every sample opens with the same system prompt and then its screenshot, so samples of one screenshot share a prefix.
"""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import NamedTuple

from data_prep.errors import InputError
from data_prep.records.geometry import Point
from data_prep.records.schema import Chat, Objective, Record, Screen, TextPart, Trajectory
from data_prep.samples.conversation import Conversation, Picture, Turn
from data_prep.samples.coordinates import follow_resize
from data_prep.samples.dialects import Dialect, History
from data_prep.samples.tokens import ChatTokenizer, Sample


class Earlier(NamedTuple):
    action: str  # As the dialect writes it.
    picture: Picture | None  # The screen before it, if that may be shown.


def opening(dialect: Dialect, picture: Picture, *rest: str | Picture) -> list[Turn]:
    return [Turn("system", (dialect.system(picture.size),)), Turn("user", (picture, *rest))]


def action_prompt(dialect: Dialect, limit: History, task: str, past: Sequence[Earlier], now: Picture) -> list[Turn]:
    """The oldest screenshot shown, the task and the actions before it; then each action and the screen it led to."""
    past = past[max(0, len(past) - limit.actions) :] if limit.actions is not None else past
    recent = reversed(past[max(0, len(past) + 1 - (limit.images or 1)) :])
    pictures = [now, *takewhile(bool, (earlier.picture for earlier in recent))][::-1]
    told = len(past) + 1 - len(pictures)
    parts: list = [pictures[0], dialect.ask_action(task, [earlier.action for earlier in past[:told]])]
    for earlier, picture in zip(past[told:], pictures[1:], strict=True):
        parts += [f"\n{earlier.action}\n", picture]
    return opening(dialect, *parts)


@dataclass(frozen=True)
class SampleMaker:
    dialect: Dialect
    tokenizer: ChatTokenizer
    seq_len: int
    history: History = field(default_factory=History)
    rates: Mapping[Objective, float] = field(default_factory=dict)

    def samples(self, record: Record, pictures: Sequence[Picture]) -> list[Sample]:
        """All samples of a record whose images are `pictures`. None is ever truncated."""
        samples = []
        for conversation in self._conversations(record, pictures):
            if not self._is_drawn(conversation, pictures):
                continue
            sample = self.tokenizer.encode(conversation)
            if sample.span.tokens > self.seq_len:
                raise InputError(
                    f"sample {sample.id} has {sample.span.tokens} tokens and cannot be cut to fit a pack of "
                    f"{self.seq_len}; raise --seq-len or lower --max-image-tokens"
                )
            samples.append(sample)
        return samples

    def _is_drawn(self, conversation: Conversation, pictures: Sequence[Picture]) -> bool:
        """By the sample itself and not by its place, so a higher rate keeps all that a lower one does."""
        if (rate := self.rates.get(conversation.objective, 1)) == 1:
            return True
        key = f"{conversation.id} {pictures[0].name if pictures else conversation.turns}"
        return int.from_bytes(hashlib.sha256(key.encode()).digest()[:6]) < rate * 2**48

    def _conversations(self, record: Record, pictures: Sequence[Picture]) -> Iterator[Conversation]:
        dialect = self.dialect.on(record.platform)
        match record:
            case Trajectory():
                yield from self._trajectory(dialect, record, pictures)
            case Screen():
                for number, element in enumerate(record.elements):
                    yield _ground(
                        dialect, f"{record.id}/ground/{number}", pictures[0], element.description, element.target
                    )
            case Chat():
                yield self._chat(record, pictures)

    def _trajectory(self, dialect: Dialect, record: Trajectory, pictures: Sequence[Picture]) -> Iterator[Conversation]:
        past: list[Earlier] = []
        parts: list[Conversation] = []
        room = shown = 0
        text_only = self.history.model_copy(update={"images": None})
        for number, (step, picture) in enumerate(zip(record.steps, pictures, strict=True)):
            done = Earlier(dialect.render_action(step.action, picture.size), None if step.context_only else picture)
            if step.context_only:
                past.append(done)
                room = 0
                continue
            if step.description and step.description.strip() and step.action.point:
                yield _ground(dialect, f"{record.id}/ground/{number}", picture, step.description, step.action.point)

            reply = Turn(
                "assistant", (dialect.render_action(step.action, picture.size, step.thought, step.description),)
            )
            prompt = action_prompt(dialect, self.history, record.task, past, picture)
            yield Conversation(f"{record.id}/action/{number}", "action", [*prompt, reply])

            # A trajectory goes on while it fits. Its next part starts with the earlier actions as text.
            exchange = [Turn("user", (picture,)), reply]
            room, shown = room - self.tokenizer.count(exchange), shown + 1
            if room >= 0 and shown <= (self.history.images or shown):
                parts[-1].turns.extend(exchange)
            else:
                prompt = action_prompt(dialect, text_only, record.task, past, picture)
                yield from parts
                parts = [Conversation(f"{record.id}/traj/{number}", "traj", [*prompt, reply])]
                room, shown = self.seq_len - self.tokenizer.encode(parts[0]).span.tokens, 1
            past.append(done)
        yield from parts

    def _chat(self, record: Chat, pictures: Sequence[Picture]) -> Conversation:
        remaining, shown = iter(pictures), pictures[0] if pictures else None
        turns = []
        for message in record.messages:
            parts: list[str | Picture] = []
            for part in message.parts():
                if isinstance(part, TextPart):
                    parts.append(follow_resize(part.text, record.coordinates, shown))
                else:
                    parts.append(shown := next(remaining))
            turns.append(Turn(message.role, tuple(parts)))
        if turns[0].role != "system" and self.tokenizer.default_system is not None:
            turns.insert(0, Turn("system", (self.tokenizer.default_system,)))
        return Conversation(record.id, record.objective, turns)


def _ground(dialect: Dialect, id: str, picture: Picture, description: str, point: Point) -> Conversation:
    reply = Turn("assistant", (dialect.render_point(point, description, picture.size),))
    return Conversation(id, "ground", [*opening(dialect, picture, dialect.ask_point(description)), reply])
