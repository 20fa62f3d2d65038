"""The viewer's server. It listens on loopback, under a secret path, since a cluster's login node has other users."""

import io
import json
import secrets
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

from data_prep.errors import reason
from data_prep.records.jsonl import record_files
from data_prep.records.rejects import reject_files
from data_prep.review.viewer.audit import Audit
from data_prep.review.viewer.packs import Packs
from data_prep.review.viewer.pages import Tab
from data_prep.review.viewer.predictions import JUDGED, Predictions
from data_prep.review.viewer.records import Records, Rejects
from data_prep.shards.reader import Shards, holds_shards

FILES = {
    "": ("page.html", "text/html"),
    "page.js": ("page.js", "text/javascript"),
    "page.css": ("page.css", "text/css"),
}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-store",
}


class Viewer(ThreadingHTTPServer):
    def __init__(self, path: Path, port: int = 0, seed: int = 0) -> None:
        self.title, self.secret = str(path), secrets.token_urlsafe(12)
        self.tabs: dict[str, Tab] = {}
        self.audit: Audit | None = None
        path = path.parent if path.name == "predictions.jsonl" and path.with_name(JUDGED).exists() else path
        if (path / JUDGED).exists():
            self.tabs["predictions"] = Predictions(path)
        elif holds_shards(path):
            self.tabs["packs"] = Packs(Shards(path))
        elif not reject_files(path) or any(path.glob("*.jsonl")):  # A failed import leaves only rejects.
            self.tabs["records"] = records = Records(record_files([path]))
            folder, name = (path, "marks") if path.is_dir() else (path.parent, f"{path.stem}-marks")
            self.tabs["audit"] = self.audit = Audit(records, folder / "review" / f"{name}-{seed}.jsonl", seed)
        if files := reject_files(path):
            self.tabs["rejects"] = Rejects(files)
        super().__init__(("127.0.0.1", port), Handler)

    @property
    def url(self) -> str:
        return f"http://127.0.0.1:{self.server_port}/{self.secret}/"

    def answer(self, method: str, route: list[str]) -> tuple[str, bytes]:
        """Images are asked for by their numbers, never by a path."""
        match method, route:
            case "GET", [name] if name in FILES:
                return f"{FILES[name][1]}; charset=utf-8", Path(__file__).with_name(FILES[name][0]).read_bytes()
            case "GET", ["tabs"]:
                return _json({"title": self.title, "tabs": {name: tab.count() for name, tab in self.tabs.items()}})
            case "GET", ["rate"] if self.audit:
                return _json(self.audit.rate())
            case "GET", [tab, number] if number.isdecimal():
                return _json(self.tabs[tab].page(int(number)).model_dump())
            case "GET", [tab, number, image] if number.isdecimal() and image.isdecimal():
                encoded = io.BytesIO()
                self.tabs[tab].image(int(number), int(image)).save(encoded, "PNG", compress_level=1)
                return "image/png", encoded.getvalue()
            case "POST", ["audit", number, "right" | "wrong" as verdict] if self.audit and number.isdecimal():
                self.audit.mark(int(number), verdict == "right")
                return _json(self.audit.rate())
        raise LookupError("there is no such page")


class Handler(BaseHTTPRequestHandler):
    server: Viewer

    def do_GET(self) -> None:
        secret, *route = self.path.partition("?")[0].removeprefix("/").split("/")
        if not secrets.compare_digest(secret.encode(), self.server.secret.encode()):
            return self._send(HTTPStatus.FORBIDDEN, "text/plain", b"Open the whole address that `view` printed.")
        try:
            answer, status = self.server.answer(self.command, route), HTTPStatus.OK
        except (LookupError, ValueError, OSError) as error:
            answer, status = _json({"error": reason(error)}), HTTPStatus.NOT_FOUND
        self._send(status, *answer)

    do_POST = do_GET

    def _send(self, status: HTTPStatus, type: str, content: bytes) -> None:
        try:
            self.send_response(status)
            for name, value in (HEADERS | {"Content-Type": type, "Content-Length": str(len(content))}).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(content)
        except ConnectionError:  # The user has moved on.
            pass

    def log_message(self, format: str, *arguments: Any) -> None:
        pass


def _json(value: object) -> tuple[str, bytes]:
    return "application/json", json.dumps(value).encode()
