"""Gemini through google-genai's generateContent, which the Batch API also speaks."""

import io
import json
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx2
from google import genai
from google.genai import errors, types

from data_prep.mining.annotators.base import Load, Part, Reply, Request, ServiceError, Still, retry_after
from data_prep.mining.annotators.config import AnnotatorConfig

INLINE_BYTES = 12 * 2**20  # A request may hold 20 MB, and base64 adds a third.
IMAGE_TOKENS, FRAME_TOKENS, AUDIO_TOKENS_A_SECOND = 1120, 70, 32
_RUNNING = ("UNSPECIFIED", "QUEUED", "PENDING", "RUNNING", "CANCELLING", "PAUSED", "UPDATING")


class Gemini:
    def __init__(self, config: AnnotatorConfig, key: str | None) -> None:
        self.config = config
        # The Batch API and the video options are documented for v1beta.
        options = types.HttpOptions(base_url=config.url, api_version="v1beta", timeout=int(config.timeout * 1000))
        # Said outright, or an environment variable could start a search for Google Cloud credentials.
        self.client = genai.Client(vertexai=False, api_key=key, http_options=options)

    @staticmethod
    def input_tokens(load: Load, config: AnnotatorConfig) -> float:
        a_second = config.fps * FRAME_TOKENS + AUDIO_TOKENS_A_SECOND
        return load.text_tokens + load.images * IMAGE_TOKENS + load.video_seconds * a_second

    def check(self) -> None:
        with _translated():
            self.client.models.get(model=self.config.model, config={"http_options": {"timeout": 15_000}})

    def send(self, request: Request) -> Reply:
        config = types.GenerateContentConfig(
            system_instruction=request.system,
            automatic_continuation=False,  # It would make further billed requests, past the budget.
            automatic_function_calling=types.AutomaticFunctionCallingConfig(disable=True),
            **self._generation(request),
        )
        uploads: list[str] = []
        try:
            with _translated():
                content = self._content(request, uploads)
                response = self.client.models.generate_content(model=self.config.model, contents=content, config=config)
        finally:
            for name in uploads:
                self._delete(name)
        return _reply(_as_json(response))

    def batch_line(self, key: str, request: Request) -> str:
        with _translated():
            body = {"contents": [_as_json(self._content(request, []))], "generationConfig": self._generation(request)}
        if request.system:
            body["systemInstruction"] = {"parts": [{"text": request.system}]}
        return json.dumps({"key": key, "request": body})

    def submit(self, lines: Path, label: str) -> str:
        with _translated():
            job = next((job for job in self.client.batches.list() if job.display_name == label), None)
            if job is None:
                file = self.client.files.upload(file=lines, config={"mime_type": "jsonl"})
                job = self.client.batches.create(
                    model=self.config.model, src=str(file.name), config={"display_name": label}
                )
        return str(job.name)

    def collect(self, job: str) -> dict[str, Reply | ServiceError] | None:
        with _translated():
            found = self.client.batches.get(name=job)
            if found.state is None or found.state.name.removeprefix("JOB_STATE_") in _RUNNING:
                return None
            if not (found.dest and found.dest.file_name):
                return {}
            rows = map(json.loads, self.client.files.download(file=found.dest.file_name).splitlines())
        return {row["key"]: _reply(row["response"]) if "response" in row else _batch_error(row) for row in rows}

    def _generation(self, request: Request) -> dict[str, Any]:
        options: dict[str, Any] = {"maxOutputTokens": self.config.max_output_tokens}
        if self.config.temperature is not None:
            options["temperature"] = self.config.temperature
        if request.schema:
            options |= {"responseMimeType": "application/json", "responseJsonSchema": request.schema}
        return options

    def _content(self, request: Request, uploads: list[str]) -> types.Content:
        return types.Content(role="user", parts=[self._part(part, uploads) for part in request.parts])

    def _part(self, part: Part, uploads: list[str]) -> types.Part:
        if isinstance(part, str):
            return types.Part(text=part)
        if isinstance(part, Still):
            return types.Part.from_bytes(data=part.jpeg(), mime_type="image/jpeg")
        content, rate = part.mp4(), types.VideoMetadata(fps=self.config.fps)
        if len(content) <= INLINE_BYTES:
            return types.Part(inline_data=types.Blob(data=content, mime_type="video/mp4"), video_metadata=rate)
        file = self.client.files.upload(file=io.BytesIO(content), config={"mime_type": "video/mp4"})
        uploads.append(str(file.name))
        deadline = time.monotonic() + self.config.timeout
        while file.state == types.FileState.PROCESSING and time.monotonic() < deadline:
            time.sleep(self.config.backoff)
            file = self.client.files.get(name=str(file.name))
        if file.state != types.FileState.ACTIVE:
            raise ServiceError(f"the uploaded clip is {file.state}", 422 if file.state == "FAILED" else 408)
        return types.Part(file_data=types.FileData(file_uri=file.uri, mime_type="video/mp4"), video_metadata=rate)

    def _delete(self, name: str) -> None:
        with suppress(ServiceError), _translated():  # It expires by itself, but takes up the quota until then.
            self.client.files.delete(name=name)


@contextmanager
def _translated() -> Iterator[None]:
    try:
        yield
    except errors.APIError as error:
        wait = retry_after(getattr(error.response, "headers", {}))
        if delay := re.search(r'"retryDelay": "([\d.]+)s"', json.dumps(error.details)):
            wait = float(delay[1])
        status = 401 if "API_KEY_INVALID" in str(error) else error.code  # A wrong key comes as a 400.
        raise ServiceError(str(error.message or error), status, wait) from None
    except (httpx2.HTTPError, errors.UnknownApiResponseError, json.JSONDecodeError) as error:
        sent = not isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout)
        raise ServiceError(f"{type(error).__name__}: {error}", sent=sent) from None


def _as_json(value: types.Content | types.GenerateContentResponse) -> dict[str, Any]:
    return value.model_dump(mode="json", by_alias=True, exclude_none=True)


def _batch_error(row: dict[str, Any]) -> ServiceError:
    error = row.get("error") or row.get("status") or {}
    return ServiceError(error.get("message", "no response"), 400 if error.get("code") in (3, 400) else 500)


def _reply(response: dict[str, Any]) -> Reply:
    usage, candidate = response.get("usageMetadata", {}), (response.get("candidates") or [{}])[0]
    why = response.get("promptFeedback", {}).get("blockReason") or candidate.get("finishReason", "STOP")
    parts = candidate.get("content", {}).get("parts", [])
    return Reply(
        text="".join(part.get("text", "") for part in parts if not part.get("thought")),
        ending="complete" if why == "STOP" else "cut off" if why in ("MAX_TOKENS", "CONTINUATION") else "blocked",
        detail=why,
        input_tokens=usage.get("promptTokenCount"),
        output_tokens=usage.get("candidatesTokenCount", 0),
        thinking_tokens=usage.get("thoughtsTokenCount", 0),
    )
