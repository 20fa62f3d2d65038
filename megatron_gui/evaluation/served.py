"""Replies from an OpenAI-compatible server such as vLLM, with several requests in flight."""

import base64
import os
from collections import deque
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from typing import Any

import openai
from PIL import Image

from data_prep.errors import InputError
from data_prep.records.images import to_png
from megatron_gui.evaluation.policy import Prompt

KEY = "MEGATRON_GUI_SERVER_KEY"  # Not OPENAI_API_KEY, which is not for whatever server this is.
TIMEOUT_SECONDS, RETRIES = 600, 4


class Served:
    def __init__(self, url: str, name: str | None, max_new_tokens: int, requests: int) -> None:
        self._url, self._max_new_tokens, self._requests = url, max_new_tokens, requests
        key = os.environ.get(KEY, "none")
        self._client = openai.OpenAI(base_url=url, api_key=key, timeout=TIMEOUT_SECONDS, max_retries=RETRIES)
        with self._explained():
            names = [model.id for model in self._client.with_options(max_retries=0, timeout=30).models.list()]
        if not name and len(names) != 1:
            raise InputError(f"{url} serves {', '.join(names) or 'nothing'}; choose one with --served-name")
        self._name = name or names[0]

    def complete(self, prompts: Iterable[Prompt]) -> Iterator[str]:
        ahead: deque[Future[str]] = deque()
        pool = ThreadPoolExecutor(self._requests)
        try:
            for prompt in prompts:
                ahead.append(pool.submit(self._ask, prompt))
                while ahead and (ahead[0].done() or len(ahead) > 4 * self._requests):
                    yield ahead.popleft().result()
            yield from (future.result() for future in ahead)
        finally:
            pool.shutdown(cancel_futures=True)

    def _ask(self, prompt: Prompt) -> str:
        """Images are sent at the size that the model's coordinates refer to, so that the server leaves them alone."""
        pixels = zip(prompt.pixels(), prompt.pictures, strict=True)
        images = (_image_part(image.resize(picture.size, Image.Resampling.BICUBIC)) for image, picture in pixels)
        messages: list[Any] = [
            {"role": role, "content": [_text_part(part) if isinstance(part, str) else next(images) for part in parts]}
            for role, parts in prompt.turns
        ]
        with self._explained():
            response = self._client.chat.completions.create(
                model=self._name,
                messages=messages,
                max_tokens=self._max_new_tokens,
                temperature=0,
                extra_body={"repetition_penalty": 1.0},
            )
        tokens = sum(picture.tokens for picture in prompt.pictures)
        if response.usage and 0 < response.usage.prompt_tokens < tokens:
            raise InputError(
                f"{self._url} shrank an image of {tokens} tokens, so its coordinates would be misread; "
                "raise its max_pixels, or lower --max-image-tokens"
            )
        return response.choices[0].message.content or ""

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except openai.OpenAIError as error:
            raise InputError(f"the server at {self._url} failed: {error.__cause__ or error}") from error


def _text_part(text: str) -> dict[str, str]:
    """A server would read `<|im_end|>` as the control token. A word joiner keeps it text."""
    return {"type": "text", "text": text.replace("<|", "<\u2060|")}


def _image_part(image: Image.Image) -> dict[str, Any]:
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(to_png(image)).decode()}"},
    }
