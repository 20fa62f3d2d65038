"""What is asked of a model, what comes back, and the ways in which that fails."""

import hashlib
import io
import json
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from email.utils import parsedate_to_datetime
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol

from PIL import Image

from data_prep.errors import InputError
from data_prep.mining.annotators.config import AnnotatorConfig
from data_prep.records.stored import Versioned


def digest(value: Any) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True, default=str).encode()).hexdigest()


@dataclass(frozen=True)
class Still:
    image: Image.Image

    @cached_property
    def identity(self) -> str:
        return f"{self.image.size}{hashlib.sha256(self.image.tobytes()).hexdigest()}"

    def jpeg(self) -> bytes:
        """Without chroma subsampling, which smears small coloured text."""
        encoded = io.BytesIO()
        self.image.save(encoded, "JPEG", quality=92, subsampling=0)
        return encoded.getvalue()


class Clip(Protocol):
    """Stretches of a video. Nothing is decoded or encoded for a question whose answer is cached."""

    @property
    def identity(self) -> str: ...

    @property
    def duration(self) -> float: ...

    def mp4(self) -> bytes: ...

    def frames(self, fps: float, side: int) -> Iterator["str | Still"]:
        """Each frame after a line that gives its time."""


Part = str | Still | Clip


class Request(NamedTuple):
    parts: Sequence[Part]
    schema: dict[str, Any] | None = None
    system: str | None = None

    def key(self, config: AnnotatorConfig) -> str:
        parts = [part if isinstance(part, str) else [part.identity] for part in self.parts]
        return digest([config.decisive(), self.system, parts, self.schema])

    def load(self) -> "Load":
        text = "".join([self.system or "", json.dumps(self.schema), *(p for p in self.parts if isinstance(p, str))])
        stills = [part.image.width * part.image.height for part in self.parts if isinstance(part, Still)]
        seconds = sum(part.duration for part in self.parts if not isinstance(part, str | Still))
        return Load(len(text.encode()) / 3, len(stills), sum(stills), seconds)


class Load(NamedTuple):
    """The size of a request, from which each back end reckons its tokens."""

    text_tokens: float
    images: float = 0
    pixels: float = 0
    video_seconds: float = 0


class Reply(Versioned):
    text: str = ""
    ending: Literal["complete", "cut off", "blocked"] = "complete"
    detail: str = ""
    input_tokens: int | None = None
    output_tokens: int = 0
    thinking_tokens: int = 0


class Backend(Protocol):
    """Both calls raise ServiceError, and make one attempt: retrying is the annotator's job."""

    def __init__(self, config: AnnotatorConfig, key: str | None) -> None: ...

    @staticmethod
    def input_tokens(load: Load, config: AnnotatorConfig) -> float: ...

    def check(self) -> None:
        """A free request that shows whether the server, the key and the model are there."""

    def send(self, request: Request) -> Reply: ...


class BatchBackend(Backend, Protocol):
    def batch_line(self, key: str, request: Request) -> str: ...

    def submit(self, lines: Path, label: str) -> str:
        """The job's name. A job that already has this label is not made again."""

    def collect(self, job: str) -> "dict[str, Reply | ServiceError] | None":
        """The results by key, or None while the job runs."""


class ServiceError(Exception):
    """`status` is HTTP's, or None when no answer came. `sent` says whether the request may have been billed."""

    def __init__(self, message: str, status: int | None = None, wait: float | None = None, sent: bool = False) -> None:
        super().__init__(message)
        self.status, self.wait, self.sent = status, wait, sent

    @property
    def passing(self) -> bool:
        return self.status is None or self.status in (408, 409, 429) or self.status >= 500


def retry_after(headers: Mapping[str, str]) -> float | None:
    value = headers.get("retry-after", "")
    with suppress(ValueError):
        return float(value)
    with suppress(ValueError):
        return parsedate_to_datetime(value).timestamp() - time.time()
    return None


class BadReply(Exception):
    """The model answered, and the answer is of no use. It stays cached, so it is not bought again."""


class Refused(BadReply):
    """The server would not take this request. That costs nothing, so the next run tries again."""


class Unanswered(Exception):
    """The service kept failing. The source is left for the next run."""


class Deferred(Exception):
    """The request waits for a batch job."""


class Halt(InputError):
    """No further request can succeed: the budget is spent, or the server or key is gone."""
