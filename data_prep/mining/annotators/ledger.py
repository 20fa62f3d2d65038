"""Tokens and money by stage, the budget, and the pace of requests: one small file that every worker shares."""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from pydantic import BaseModel, Field

from data_prep.jobs.atomic import write_text
from data_prep.mining.annotators.base import Halt, Reply
from data_prep.mining.annotators.cache import locked
from data_prep.records.stored import Versioned


class Spending(BaseModel):
    requests: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    thinking_tokens: int = 0
    video_seconds: float = 0.0
    dollars: float = 0.0
    unconfirmed_dollars: float = 0.0  # The most that requests can have cost whose bill never arrived.


class Hold(BaseModel):
    """The most that a request in flight can cost."""

    stage: str
    dollars: float
    expires: float | None  # A batch job's hold outlives the process that made it.


class Books(Versioned):
    stages: dict[str, Spending] = Field(default_factory=dict)
    holds: dict[str, Hold] = Field(default_factory=dict)
    next_turn: dict[str, float] = Field(default_factory=dict)

    @property
    def spent(self) -> float:
        return sum(stage.dollars + stage.unconfirmed_dollars for stage in self.stages.values())

    def stage(self, name: str) -> Spending:
        return self.stages.setdefault(name, Spending())

    def write_off(self, id: str) -> None:
        if hold := self.holds.pop(id, None):
            self.stage(hold.stage).unconfirmed_dollars += hold.dollars

    def write_off_expired(self, now: float) -> None:
        for id in [id for id, hold in self.holds.items() if hold.expires is not None and hold.expires <= now]:
            self.write_off(id)

    def enter(self, stage: str, reply: Reply, dollars: float, video_seconds: float) -> None:
        spending = self.stage(stage)
        spending.requests += 1
        spending.input_tokens += reply.input_tokens or 0
        spending.output_tokens += reply.output_tokens
        spending.thinking_tokens += reply.thinking_tokens
        spending.video_seconds += video_seconds
        spending.dollars += dollars


@dataclass(frozen=True)
class Ledger:
    folder: Path
    budget: float | None = None

    def read(self) -> Books:
        path = self.folder / "ledger.json"
        return Books.load(path) if path.exists() else Books()

    @contextmanager
    def edit(self) -> Iterator[Books]:
        with locked(self.folder / "ledger.lock"):
            books = self.read()
            yield books
            write_text(self.folder / "ledger.json", books.model_dump_json(indent=2))

    def room(self, books: Books) -> float:
        if self.budget is None:
            return float("inf")
        return self.budget - books.spent - sum(hold.dollars for hold in books.holds.values())

    def hold(self, id: str, stage: str, dollars: float, seconds: float) -> None:
        """Set money aside for a request. While others' holds are in the way, wait: most of each comes back."""
        while True:
            with self.edit() as books:
                books.write_off_expired(time.time())
                if dollars <= self.room(books) or not dollars:
                    books.write_off(id)  # Left by a worker that died asking the same.
                    books.holds[id] = Hold(stage=stage, dollars=dollars, expires=time.time() + seconds)
                    return
                if dollars > self.room(books) + sum(hold.dollars for hold in books.holds.values() if hold.expires):
                    raise self.exhausted(books, dollars)
            time.sleep(0.2)

    def exhausted(self, books: Books, dollars: float) -> Halt:
        return Halt(
            f"stopped at the budget of ${self.budget:.2f}: ${books.spent:.2f} is spent, and the next request could "
            f"cost ${dollars:.2f}. Run the command again with a larger --budget to go on"
        )

    def wait_turn(self, model: str, interval: float) -> None:
        while interval or self.read().next_turn.get(model, 0) > time.time():
            with self.edit() as books:
                if (wait := books.next_turn.get(model, 0) - time.time()) <= 0:
                    books.next_turn[model] = time.time() + interval
                    return
            time.sleep(wait)

    def pause(self, model: str, seconds: float) -> None:
        """A server that asks one worker to wait means all of them."""
        with self.edit() as books:
            books.next_turn[model] = max(books.next_turn.get(model, 0), time.time() + seconds)
