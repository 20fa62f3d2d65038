"""Video2GUI's three objectives, and ready-made conversations.

Every sample opens with the same system prompt and then its screenshot, so samples of one screenshot share a prefix.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from data_prep.errors import InputError
from data_prep.records.geometry import Point
from data_prep.records.schema import Chat, Record, Screen, TextPart, Trajectory
from data_prep.samples.conversation import Conversation, Picture, Turn
from data_prep.samples.dialects import Dialect
from data_prep.samples.tokens import ChatTokenizer, Sample


def opening(dialect: Dialect, picture: Picture, question: str) -> list[Turn]:
    return [Turn("system", (dialect.system,)), Turn("user", (picture, question))]


@dataclass(frozen=True)
class SampleMaker:
    dialect: Dialect
    tokenizer: ChatTokenizer
    seq_len: int

    def samples(self, record: Record, pictures: Sequence[Picture]) -> list[Sample]:
        """All samples of a record whose images are `pictures`. None is ever truncated."""
        samples = []
        for conversation in self._conversations(record, pictures):
            sample = self.tokenizer.encode(conversation)
            if sample.span.tokens > self.seq_len:
                raise InputError(
                    f"sample {sample.id} has {sample.span.tokens} tokens and cannot be cut to fit a pack of "
                    f"{self.seq_len}; raise --seq-len or lower --max-image-tokens"
                )
            samples.append(sample)
        return samples

    def _conversations(self, record: Record, pictures: Sequence[Picture]) -> Iterator[Conversation]:
        match record:
            case Trajectory():
                yield from self._trajectory(record, pictures)
            case Screen():
                for number, element in enumerate(record.elements):
                    yield self._ground(f"{record.id}/ground/{number}", pictures[0], element.description, element.target)
            case Chat():
                yield self._chat(record, pictures)

    def _ground(self, id: str, picture: Picture, description: str, point: Point) -> Conversation:
        reply = Turn("assistant", (self.dialect.render_point(point, description, picture.size),))
        return Conversation(id, "ground", [*opening(self.dialect, picture, self.dialect.ask_point(description)), reply])

    def _trajectory(self, record: Trajectory, pictures: Sequence[Picture]) -> Iterator[Conversation]:
        history: list[str] = []
        part, room = None, 0
        for number, (step, picture) in enumerate(zip(record.steps, pictures, strict=True)):
            if step.description and step.description.strip() and step.action.point:
                yield self._ground(f"{record.id}/ground/{number}", picture, step.description, step.action.point)

            answer = self.dialect.render_action(step.action, picture.size, step.thought, step.description)
            reply = Turn("assistant", (answer,))
            alone = [*opening(self.dialect, picture, self.dialect.ask_action(record.task, history)), reply]
            action = Conversation(f"{record.id}/action/{number}", "action", alone)
            yield action

            # A trajectory goes on while it fits. Its next part starts as that step's action sample does.
            exchange = [Turn("user", (picture,)), reply]
            room -= self.tokenizer.count(exchange)
            if part and room >= 0:
                part.turns.extend(exchange)
            else:
                if part:
                    yield part
                part = Conversation(f"{record.id}/traj/{number}", "traj", list(alone))
                room = self.seq_len - self.tokenizer.encode(action).span.tokens
            history.append(self.dialect.render_action(step.action, picture.size))
        if part:
            yield part

    def _chat(self, record: Chat, pictures: Sequence[Picture]) -> Conversation:
        remaining = iter(pictures)
        turns = [
            Turn(message.role, tuple(p.text if isinstance(p, TextPart) else next(remaining) for p in message.parts()))
            for message in record.messages
        ]
        if turns[0].role != "system" and self.tokenizer.default_system is not None:
            turns.insert(0, Turn("system", (self.tokenizer.default_system,)))
        return Conversation(record.id, record.objective, turns)
