"""A server on loopback that speaks enough of Gemini's and OpenAI's protocols for their real clients."""

import base64
import json
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self


@dataclass
class Question:
    text: str
    images: list[bytes]
    videos: list[bytes]
    schema: str  # The title of the reply's schema, if there is one.
    body: dict[str, Any]


@dataclass
class Answer:
    text: str = ""
    ending: str = "complete"  # Or "cut off", "blocked" or "no answer", which closes the connection.
    status: int = 200
    headers: dict[str, str] = field(default_factory=dict)


class Loopback(ThreadingHTTPServer):
    """It bills a token for four characters, 1,000 for an image and 5,000 for a video."""

    request_queue_size = 128

    def __init__(self, answer: Callable[[Question], Answer | dict[str, Any] | str], key: str | None = None) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.answer, self.key, self.url = answer, key, f"http://127.0.0.1:{self.server_port}"
        self.answered: list[Question] = []
        self.keys_seen: set[str] = set()
        self.files: dict[str, bytes] = {}
        self.deleted: list[str] = []
        self.batches: list[dict[str, Any]] = []
        self.batches_run = threading.Event()
        self.batches_run.set()
        self.lock = threading.RLock()

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self.shutdown()
        self.server_close()

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), ConnectionError):  # A client that gave up, or was killed.
            super().handle_error(request, client_address)

    def annotator(self, backend: str, **more: Any) -> dict[str, Any]:
        url = f"{self.url}/v1" if backend == "openai" else self.url
        return {"backend": backend, "url": url, "model": "loopback", "backoff": 0.01, **more}

    def ask(self, question: Question) -> tuple[Answer, int, int]:
        answer = self.answer(question)
        if not isinstance(answer, Answer):
            answer = Answer(answer if isinstance(answer, str) else json.dumps(answer))
        if answer.status == 200 and answer.ending != "no answer":
            self.answered.append(question)
        tokens = len(question.text) // 4 + 1000 * len(question.images) + 5000 * len(question.videos)
        return answer, tokens, len(answer.text) // 4

    def gemini(self, body: dict[str, Any]) -> tuple[Answer, dict[str, Any]]:
        parts = [*body.get("systemInstruction", {}).get("parts", []), *body["contents"][0]["parts"]]
        media: dict[str, list[bytes]] = {"image": [], "video": []}
        for part in parts:
            if blob := part.get("inlineData") or part.get("fileData"):
                uri, kind = blob.get("fileUri", blob.get("file_uri")), blob.get("mimeType", blob.get("mime_type"))
                media[kind[:5]].append(self.files[uri] if uri else base64.urlsafe_b64decode(blob["data"]))
        title = body["generationConfig"].get("responseJsonSchema", {}).get("title", "")
        text = "\n".join(part["text"] for part in parts if "text" in part)
        answer, read, written = self.ask(Question(text, media["image"], media["video"], title, body))
        usage = {"promptTokenCount": read, "candidatesTokenCount": written, "thoughtsTokenCount": 100}
        if answer.ending == "blocked":
            return answer, {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": {"promptTokenCount": read}}
        content = {"role": "model", "parts": [{"text": answer.text}] if answer.text else []}
        candidate = {"content": content, "finishReason": "MAX_TOKENS" if answer.ending == "cut off" else "STOP"}
        return answer, {"candidates": [candidate], "usageMetadata": usage}

    def openai(self, body: dict[str, Any]) -> tuple[Answer, dict[str, Any]]:
        contents = [message["content"] for message in body["messages"]]
        parts: list[Any] = [part for c in contents for part in ([{"text": c}] if isinstance(c, str) else c)]
        images, videos = (
            [base64.b64decode(part[kind]["url"].partition(",")[2]) for part in parts if kind in part]
            for kind in ("image_url", "video_url")
        )
        title = body.get("response_format", {}).get("json_schema", {}).get("schema", {}).get("title", "")
        text = "\n".join(part["text"] for part in parts if "text" in part)
        answer, read, written = self.ask(Question(text, images, videos, title, body))
        ending = {"cut off": "length", "blocked": "content_filter"}.get(answer.ending, "stop")
        choice = {"index": 0, "message": {"role": "assistant", "content": answer.text or None}, "finish_reason": ending}
        return answer, {"choices": [choice], "usage": {"prompt_tokens": read, "completion_tokens": written}}

    def store(self, content: bytes) -> str:
        with self.lock:
            self.files[name := f"files/f{len(self.files)}"] = content
        return name

    def batch(self, number: int) -> dict[str, Any]:
        """A job runs when it is first polled."""
        job = self.batches[number]
        if self.batches_run.is_set() and "output" not in job:
            rows = []
            for row in map(json.loads, self.files[job["inputConfig"]["fileName"]].splitlines()):
                answer, response = self.gemini(row["request"])
                error = {"error": {"code": answer.status, "message": answer.text}}
                rows.append(
                    json.dumps({"key": row["key"], **({"response": response} if answer.status == 200 else error)})
                )
            job.update(state="BATCH_STATE_SUCCEEDED", output={"responsesFile": self.store("\n".join(rows).encode())})
        return {"name": f"batches/{number}", "metadata": job}


class _Handler(BaseHTTPRequestHandler):
    server: Loopback

    def log_message(self, format: str, *arguments: Any) -> None: ...

    def _send(self, body: Any, status: int = 200, headers: dict[str, str] | None = None) -> None:
        content = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", **(headers or {})}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)

    def _admitted(self) -> bool:
        key = self.headers.get("x-goog-api-key") or self.headers.get("Authorization", "").removeprefix("Bearer ")
        self.server.keys_seen.add(key)
        if self.server.key in (None, key):
            return True
        self._send({"error": {"code": 401, "message": f"{key} is not a valid key"}}, 401)
        return False

    def do_GET(self) -> None:
        server, path = self.server, self.path.partition("?")[0].removeprefix("/v1beta/")
        if not self._admitted():
            return
        if path.endswith(":download"):
            self._send(server.files[path.removesuffix(":download")])
        elif path.startswith("files/"):
            self._send({"name": path, "uri": path, "state": "ACTIVE"})
        elif path == "batches":
            self._send({"operations": [{"name": f"batches/{n}", "metadata": j} for n, j in enumerate(server.batches)]})
        elif path.startswith("batches/"):
            self._send(server.batch(int(path.removeprefix("batches/"))))
        else:
            self._send({"name": path, "data": []})

    def do_DELETE(self) -> None:
        self.server.deleted.append(self.path.removeprefix("/v1beta/"))
        self._send({})

    def do_POST(self) -> None:
        server, content = self.server, self.rfile.read(length := int(self.headers.get("Content-Length", 0)))
        if len(content) < length:
            return
        if self.path.startswith("/chunks/"):
            server.files[name := self.path.removeprefix("/chunks/")] += content
            status = "final" if "finalize" in self.headers["X-Goog-Upload-Command"] else "active"
            file = {"name": name, "uri": name, "state": "PROCESSING"}
            self._send({"file": file}, headers={"X-Goog-Upload-Status": status})
        elif not self._admitted():
            return
        elif self.path.startswith("/upload/"):
            self._send({}, headers={"X-Goog-Upload-URL": f"{server.url}/chunks/{server.store(b'')}"})
        elif self.path.endswith(":batchGenerateContent"):
            server.batches.append(job := json.loads(content)["batch"] | {"state": "BATCH_STATE_PENDING"})
            self._send({"name": f"batches/{len(server.batches) - 1}", "metadata": job})
        else:
            answer, body = (server.gemini if self.path.endswith(":generateContent") else server.openai)(
                json.loads(content)
            )
            if answer.status != 200:
                body = {"error": {"code": answer.status, "message": answer.text}}
            if answer.ending != "no answer":
                self._send(body, answer.status, answer.headers)
