"""One model as a service that fails: its key, its pace, and retries."""

import pkgutil
import random
import threading
import time
from collections.abc import Callable
from typing import TypeVar

from data_prep.mining.annotators import BACKENDS
from data_prep.mining.annotators.base import Backend, Halt, Refused, Reply, Request, ServiceError, Unanswered
from data_prep.mining.annotators.config import AnnotatorConfig, Price
from data_prep.mining.annotators.ledger import Ledger

Result = TypeVar("Result")
MAX_BACKOFF, MAX_WAIT = 60, 900  # Seconds. A server that asks for longer has run out of the day's quota.
_FATAL = (401, 402, 403, 404)


def backend_class(config: AnnotatorConfig) -> type[Backend]:
    return pkgutil.resolve_name(BACKENDS[config.backend])


class Service:
    def __init__(self, config: AnnotatorConfig, ledger: Ledger) -> None:
        self.config, self.ledger, self._key = config, ledger, config.key()
        self.price = config.known_price() if ledger.budget is not None else config.price or Price(input=0, output=0)
        self.backend = backend_class(config)(config, self._key)
        self._slots = threading.Semaphore(config.concurrency)

    def check(self) -> None:
        try:
            self.backend.check()
        except ServiceError as error:
            if error.status is None or not error.passing:
                raise Halt(self._explain(error)) from None

    def ceiling(self, request: Request) -> float:
        """The most that a request can cost: three times the reckoned input, since text can be a token a byte."""
        tokens = 3 * self.backend.input_tokens(request.load(), self.config)
        return self.price.of(tokens, self.config.max_output_tokens, self.config.batch)

    def bill(self, reply: Reply, ceiling: float) -> float:
        if reply.input_tokens is None:
            return ceiling
        return self.price.of(reply.input_tokens, reply.output_tokens + reply.thinking_tokens, self.config.batch)

    def buy(self, stage: str, key: str, request: Request, keep: Callable[[Reply], None]) -> Reply:
        ceiling = self.ceiling(request)

        def attempt() -> Reply:
            per_minute = self.config.requests_per_minute
            self.ledger.wait_turn(self.config.model, 60 / per_minute if per_minute else 0)
            self.ledger.hold(key, stage, ceiling, seconds=4 * self.config.timeout + 60)
            try:
                reply = self.backend.send(request)
            except Exception as error:
                with self.ledger.edit() as books:
                    if isinstance(error, ServiceError) and error.sent:
                        books.write_off(key)
                    books.holds.pop(key, None)
                raise
            keep(reply := self.without_key(reply))  # Before anything else can go wrong.
            with self.ledger.edit() as books:
                books.holds.pop(key, None)
                books.enter(stage, reply, self.bill(reply, ceiling), request.load().video_seconds)
            return reply

        with self._slots:
            return self.persist(attempt)

    def persist(self, call: Callable[[], Result]) -> Result:
        for attempt in range(self.config.attempts):
            try:
                return call()
            except ServiceError as error:
                failure = error
            if failure.status in _FATAL or (failure.wait or 0) > MAX_WAIT:
                raise Halt(self._explain(failure))
            if not failure.passing:
                raise Refused(self._explain(failure))
            if attempt + 1 < self.config.attempts:
                backoff = min(self.config.backoff * 2**attempt, MAX_BACKOFF) * random.uniform(0.5, 1)
                if failure.wait or failure.status == 429:
                    self.ledger.pause(self.config.model, failure.wait or backoff)
                time.sleep(max(failure.wait or 0, backoff))
        unreachable = failure.status is None and not failure.sent
        raise (Halt if unreachable else Unanswered)(self._explain(failure))

    def without_key(self, reply: Reply) -> Reply:
        return reply.model_copy(update={"text": self.scrub(reply.text), "detail": self.scrub(reply.detail)})

    def scrub(self, text: str) -> str:
        """Servers echo keys. One as short as vLLM's customary EMPTY is no secret, and may be part of an answer."""
        return text.replace(self._key, "[key]") if self._key and len(self._key) > 5 else text

    def _explain(self, error: ServiceError) -> str:
        where = f"{self.config.model} at {self.config.url or self.config.backend}"
        what = f"answered {error.status}" if error.status else "did not answer" if error.sent else "cannot be reached"
        hint = f". Check the key in {self.config.key_env or 'key_env'}" if error.status in (401, 403) else ""
        return f"{where} {what}: {self.scrub(str(error))[:500]}{hint}"
