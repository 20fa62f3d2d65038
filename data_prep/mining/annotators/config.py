"""How to reach one model, and what it costs."""

import os
from typing import Any, Literal, Self
from urllib.parse import urlsplit

from pydantic import ConfigDict, Field, model_validator

from data_prep.errors import InputError
from data_prep.mining.annotators import BACKENDS
from data_prep.records.actions import Quantity, Strict

GEMINI_MODEL = "gemini-3.1-pro-preview"  # The successor of the paper's model, which is retired.
# The settings that can change a reply. The address is not one: a cluster's server moves from node to node.
_DECISIVE = {"backend", "model", "temperature", "max_output_tokens", "video", "fps", "frame_side"}


class Price(Strict):
    """Dollars for a million tokens. Thinking is billed as output."""

    input: Quantity
    output: Quantity

    def of(self, input_tokens: float, output_tokens: float, batch: bool = False) -> float:
        return (input_tokens * self.input + output_tokens * self.output) / (2e6 if batch else 1e6)


class AnnotatorConfig(Strict):
    model_config = ConfigDict(hide_input_in_errors=True)

    backend: str
    model: str
    url: str | None = None
    key_env: str | None = None  # Only the variable's name is ever stored or sent to a worker.
    price: Price | None = None
    batch: bool = False
    temperature: Quantity | None = None
    max_output_tokens: int = Field(16_384, gt=0)
    video: Literal["frames", "file"] = "frames"  # How a clip goes to an OpenAI-compatible server.
    fps: float = Field(1, gt=0, le=24)
    frame_side: int = Field(768, ge=28)
    concurrency: int = Field(8, gt=0)
    requests_per_minute: float | None = Field(None, gt=0)
    timeout: float = Field(600, gt=0)
    attempts: int = Field(6, gt=0)
    backoff: float = Field(2, gt=0)

    @model_validator(mode="before")
    @classmethod
    def _gemini_defaults(cls, given: Any) -> Any:
        if not isinstance(given, dict) or given.get("backend") != "gemini":
            return given
        given = {"model": GEMINI_MODEL, "key_env": "GEMINI_API_KEY", **given}
        # Another model must not inherit this price, or --budget would hold it to the wrong figure.
        return {"price": {"input": 2, "output": 12}, **given} if given["model"] == GEMINI_MODEL else given

    @model_validator(mode="after")
    def _is_usable(self) -> Self:
        if self.backend not in BACKENDS:
            raise ValueError(f"unknown backend {self.backend!r}; choose from {', '.join(BACKENDS)}")
        if self.backend == "openai" and not self.url:
            raise ValueError("the openai backend needs a url, such as http://localhost:8000/v1")
        if self.batch and self.backend != "gemini":
            raise ValueError("only the gemini backend has a batch mode")
        if self.key_env and not (self.key_env.isidentifier() and self.key_env.isupper()):
            raise ValueError("key_env is the name of an environment variable, in capitals, and not the key itself")
        if self.url:
            address = urlsplit(self.url)
            if address.scheme not in ("http", "https") or "@" in address.netloc or address.query:
                raise ValueError("url must start with http:// or https:// and hold no password or query; use key_env")
        return self

    def decisive(self) -> dict[str, Any]:
        return self.model_dump(include=_DECISIVE)

    def key(self) -> str | None:
        if self.key_env is None:
            return None
        if not (key := os.environ.get(self.key_env, "").strip()):
            raise InputError(f"{self.key_env} is not set; export the key for {self.model}, or use --server")
        return key

    def known_price(self) -> Price:
        if self.price is None:
            raise InputError(
                f"the price of {self.model} is not known; give --price INPUT OUTPUT, or set the annotator's "
                "price.input and price.output, in dollars for a million tokens (0 for your own server)"
            )
        return self.price
