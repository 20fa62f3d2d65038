"""One video or article, and what is known of it before it is opened."""

import hashlib
import json
import math
import re
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, BeforeValidator, ConfigDict

from data_prep.errors import InputError
from data_prep.records.actions import Quantity

# The names that yt-dlp, the YouTube API and people give to each field. The first that is filled wins.
COLUMNS = {
    "url": ("webpage_url", "url", "video_url", "link"),
    "title": ("title", "video_title", "name"),
    "description": ("description",),
    "tags": ("tags", "keywords"),
    "channel": ("channel", "uploader", "channel_title", "channeltitle", "channel_name"),
    "channel_url": ("channel_url", "uploader_url"),
    "categories": ("categories", "category"),
    "transcript": ("transcript", "subtitles"),
    "duration": ("duration", "duration_seconds", "length"),
    "licence": ("license", "licence"),
    "upload_date": ("upload_date", "published_at", "publishedat"),
    "language": ("language",),
    "width": ("width",),
    "height": ("height",),
}
PLACES = (*COLUMNS["url"], "path", "id", "video_id")
_SITES = {
    "youtube": re.compile(
        r"https?://(?:[\w-]+\.)?(?:youtu\.be/|youtube\.com/(?:watch\?(?:.*&)?v=|shorts/))([\w-]{11})"
    ),
    "bilibili": re.compile(r"https?://(?:\w+\.)?bilibili\.com/video/(\w+)/?(?:\?(?:.*&)?(p=(?!1\b)\d+))?"),
}


def _seconds(value: Any) -> Any:
    if not isinstance(value, str):
        return value
    if value.lower() in ("na", "n/a", "nan", "null", "none"):
        return None
    with suppress(ValueError):
        return float(re.sub(r",(?=\d\d?$)", ".", value))  # A comma before three digits could be either kind.
    from yt_dlp.utils import parse_duration

    if (seconds := parse_duration(value)) is None:
        raise ValueError(f"{value!r} is not a duration; write seconds, or 4:13")
    return seconds


def _words(value: Any) -> Any:
    if isinstance(value, str) and value.startswith("["):
        with suppress(ValueError):
            value = json.loads(value)
    words = re.split(r"[,;|]", value) if isinstance(value, str) else value if isinstance(value, list) else [value]
    return [str(word).strip() for word in words if str(word).strip()]


Words = Annotated[list[str], BeforeValidator(_words)]


class Source(BaseModel):
    model_config = ConfigDict(coerce_numbers_to_str=True)

    id: str
    kind: Literal["video", "article"] = "video"
    path: Path | None = None
    captions: Path | None = None
    named: bool = False  # The user asked for this very file.
    url: str | None = None
    title: str = ""
    description: str = ""
    tags: Words = []
    channel: str = ""
    channel_url: str | None = None
    categories: Words = []
    transcript: str = ""
    captioned: bool | None = None
    duration: Annotated[Quantity | None, BeforeValidator(_seconds)] = None
    licence: str | None = None
    upload_date: Annotated[str | None, BeforeValidator(lambda date: date and str(date))] = None
    language: str | None = None
    width: float | None = None
    height: float | None = None

    @property
    def place(self) -> str:
        return str(self.path or self.url)

    @property
    def slug(self) -> str:
        """Safe as a file name, whatever the id holds."""
        readable = re.sub(r"[^A-Za-z0-9]+", "-", self.path.stem if self.path else self.id.rpartition("/")[2])
        return f"{readable[:40].strip('-') or self.kind}-{hashlib.sha256(self.id.encode()).hexdigest()[:10]}"

    def line(self) -> str:
        return self.model_dump_json(exclude_defaults=True) + "\n"

    def provenance(self) -> dict[str, Any]:
        known = {"url": self.url, "title": self.title, "channel": self.channel, "upload_date": self.upload_date}
        known["file"] = self.path.name if self.path else None
        known[self.kind] = self.slug if self.path else self.id
        return {**{name: value for name, value in known.items() if value}, "licence": self.licence or "unknown"}


def is_url(text: str) -> bool:
    return text.lower().startswith(("http://", "https://"))


def url_id(url: str) -> str:
    """The same for every spelling of one video's address."""
    for site, pattern in _SITES.items():
        if found := pattern.match(url):
            return ":".join([site, *filter(None, found.groups())])
    return url.partition("#")[0]


def column_name(name: object) -> str:
    return str(name).strip().lower().replace(" ", "_")


def fields_of(row: Mapping[str, Any]) -> dict[str, Any]:
    """The fields of a source that a table's row or a yt-dlp info file gives."""
    if not isinstance(row, Mapping):
        raise InputError("the metadata is not a JSON object")
    filled = {}
    for name, value in row.items():
        value = value.strip() if isinstance(value, str) else value
        if value not in (None, "") and not isinstance(value, dict) and not (type(value) is float and math.isnan(value)):
            filled[column_name(name)] = value
    fields = {}
    for field, names in COLUMNS.items():
        if column := next((name for name in names if name in filled), None):
            fields[field] = filled[column]
    if isinstance(row.get("subtitles"), dict):
        fields["captioned"] = bool(row["subtitles"] or row.get("automatic_captions"))
    id = str(filled.get("video_id", filled.get("id", "")))
    if "path" in filled:
        fields["path"] = str(filled["path"])
    elif "url" not in fields and re.fullmatch(r"[\w-]{11}", id):
        fields["url"] = f"https://www.youtube.com/watch?v={id}"
    if "url" in fields:
        if not is_url(str(fields["url"])):
            raise InputError(f"{fields['url']!r} does not start with http:// or https://; name a file under `path`")
        fields["id"] = url_id(fields["url"])
    return fields
