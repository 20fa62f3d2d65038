"""The one way in which routes ask a model."""

import json
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel

from data_prep.errors import reason
from data_prep.mining.annotators.base import BadReply, Part, Reply, Request, digest
from data_prep.mining.annotators.batches import Batches
from data_prep.mining.annotators.cache import Cache
from data_prep.mining.annotators.config import AnnotatorConfig
from data_prep.mining.annotators.ledger import Ledger
from data_prep.mining.annotators.prompts import Prompts
from data_prep.mining.annotators.service import Service

Answer = TypeVar("Answer", bound=BaseModel)
Parsed = TypeVar("Parsed")
PROMPTS = Prompts(__file__)
_QUOTED_CHARACTERS = 20_000


class Annotator:
    def __init__(self, config: AnnotatorConfig, ledger: Ledger, cache: Path) -> None:
        self.config, self.cache, self.service = config, Cache(cache), Service(config, ledger)
        self.batches = Batches(ledger.folder / "batches" / digest(config.model)[:12], self.service, self.cache)

    def ask(self, stage: str, parts: Sequence[Part], answer: type[Answer], **context: Any) -> Answer:
        """`context` reaches the answer's validators, so that a failed check gets the repair attempt too."""
        request = Request([*parts, schema_prompt(answer)], answer.model_json_schema())
        return self.ask_text(stage, request, lambda text: answer.model_validate_json(_json_in(text), context=context))

    def ask_text(self, stage: str, request: Request, parse: Callable[[str], Parsed]) -> Parsed:
        for _ in ("the question", "one repair"):
            reply = self._reply(stage, request)
            if reply.ending == "blocked":
                raise BadReply(f"{stage}: the reply was blocked ({reply.detail})")
            try:
                if reply.ending == "cut off":
                    raise ValueError(f"it was cut off at the limit of {self.config.max_output_tokens} tokens")
                if not reply.text.strip():
                    raise ValueError("it was empty")
                return parse(reply.text)
            except ValueError as error:
                problem = reason(error)
            repair = PROMPTS("repair", reply=reply.text[:_QUOTED_CHARACTERS], problem=problem)
            request = request._replace(parts=[*request.parts, repair])
        raise BadReply(f"{stage}: no usable reply, even after a repair attempt: {problem}")

    def _reply(self, stage: str, request: Request) -> Reply:
        key = request.key(self.config)
        with self.cache.entry(key) as entry:
            if reply := entry.read():
                return reply
            if self.config.batch:
                raise self.batches.defer(stage, key, request)
            return self.service.buy(stage, key, request, entry.write)


def schema_prompt(answer: type[BaseModel]) -> str:
    """The schema goes in the prompt as well, because some servers accept one and ignore it."""
    return PROMPTS("schema", schema=json.dumps(answer.model_json_schema()))


def _json_in(text: str) -> str:
    """Without the reasoning, code fences and remarks that an unconstrained model puts around its object."""
    if not text.lstrip().startswith("{"):
        text = text.rpartition("</think>")[2]
    return found[0] if (found := re.search(r"\{.*\}", text, re.DOTALL)) else text
