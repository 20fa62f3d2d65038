"""Any server with OpenAI's chat completions: vLLM, SGLang, llama.cpp, or a provider."""

import base64
import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import httpx2
import openai

from data_prep.mining.annotators.base import Load, Part, Reply, Request, ServiceError, Still, retry_after
from data_prep.mining.annotators.config import AnnotatorConfig

PIXELS_A_TOKEN = 28 * 28  # Qwen2.5-VL's, and about the densest in use.


class OpenAiCompatible:
    def __init__(self, config: AnnotatorConfig, key: str | None) -> None:
        self.config = config
        # With no key of its own the client would send OPENAI_API_KEY to whatever server this is.
        self.client = openai.OpenAI(base_url=config.url, api_key=key or "none", timeout=config.timeout, max_retries=0)

    @staticmethod
    def input_tokens(load: Load, config: AnnotatorConfig) -> float:
        video = load.video_seconds * config.fps * config.frame_side**2 * 9 / 16
        return load.text_tokens + (load.pixels + video) / PIXELS_A_TOKEN

    def check(self) -> None:
        with _translated():
            self.client.get("/models", cast_to=httpx2.Response, options={"timeout": 15})

    def send(self, request: Request) -> Reply:
        content = [piece for part in request.parts for piece in self._pieces(part)]
        messages: list[Any] = [{"role": "system", "content": request.system}] if request.system else []
        messages.append({"role": "user", "content": content})
        # OpenAI's own models refuse the older name, and some other servers ignore the newer.
        limit = "max_completion_tokens" if self.client.base_url.host == "api.openai.com" else "max_tokens"
        options: dict[str, Any] = {limit: self.config.max_output_tokens}
        if self.config.temperature is not None:
            options["temperature"] = self.config.temperature
        if request.schema:
            schema = {"name": "reply", "schema": request.schema}
            options["response_format"] = {"type": "json_schema", "json_schema": schema}
        with _translated():
            response = self.client.chat.completions.create(model=self.config.model, messages=messages, **options)
        if getattr(response, "choices", None) is None:  # Gateways put errors, and even web pages, under a 200.
            raise ServiceError(f"the answer is not a chat completion: {str(response)[:200]}", 502)
        reply = Reply()
        if response.usage:
            reply.input_tokens, reply.output_tokens = response.usage.prompt_tokens, response.usage.completion_tokens
        for choice in response.choices[:1]:
            reply.text, reply.detail = (
                choice.message.content or "",
                choice.message.refusal or choice.finish_reason or "",
            )
            if choice.message.refusal or choice.finish_reason == "content_filter":
                reply.ending = "blocked"
            elif choice.finish_reason == "length":
                reply.ending = "cut off"
        return reply

    def _pieces(self, part: Part) -> Iterator[dict[str, Any]]:
        if isinstance(part, str):
            yield {"type": "text", "text": part}
        elif isinstance(part, Still):
            yield {"type": "image_url", "image_url": _data_url("image/jpeg", part.jpeg())}
        elif self.config.video == "file":
            yield {"type": "video_url", "video_url": _data_url("video/mp4", part.mp4())}
        else:
            for frame in part.frames(self.config.fps, self.config.frame_side):
                yield from self._pieces(frame)


def _data_url(kind: str, content: bytes) -> dict[str, str]:
    return {"url": f"data:{kind};base64,{base64.b64encode(content).decode()}"}


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except openai.APIStatusError as error:
        status = 402 if error.code == "insufficient_quota" else error.status_code  # A 429 that waiting does not end.
        raise ServiceError(error.message, status, retry_after(error.response.headers)) from None
    except (openai.APIError, json.JSONDecodeError) as error:
        cause = error.__cause__ or error
        sent = not isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout)
        raise ServiceError(f"{type(cause).__name__}: {cause}", sent=sent) from None
