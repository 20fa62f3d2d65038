"""Video sites through yt-dlp: what an address holds, and fetching it."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_text
from data_prep.mining.settings import Download
from data_prep.mining.sources.captions import captions_by_video
from data_prep.mining.sources.source import Source, fields_of

SEARCHES = ("ytsearch", "bilisearch")


class Unavailable(InputError):
    """It may be there on the next run."""


class _Silence:
    """yt-dlp raises what it would print."""

    def debug(self, message: str) -> None: ...

    info = warning = error = debug


@contextmanager
def _client(settings: Download, url: str, **options: Any) -> Iterator[Any]:
    import yt_dlp

    defaults = {"logger": _Silence(), "noplaylist": True, "cachedir": False, "socket_timeout": 30, "retries": 3}
    try:
        with yt_dlp.YoutubeDL({**defaults, "color": "never", **settings.options, **options}) as client:
            yield client
    except yt_dlp.utils.YoutubeDLError as error:
        raise Unavailable(f"yt-dlp cannot get {url}: {str(error).removeprefix('ERROR: ')[:300]}") from error


def look_up(url: str, settings: Download, limit: int | None = None) -> list[Source]:
    """The video at an address, or those of a playlist, channel or search. Nothing is downloaded."""
    with _client(settings, url, extract_flat="in_playlist", playlistend=limit) as client:
        return list(_videos(client.extract_info(url, download=False), {}))


def _videos(info: dict[str, Any], inherited: dict[str, Any]) -> Iterator[Source]:
    if "entries" in info:
        channel = {name: info[name] for name in ("channel", "channel_url") if info.get(name)}
        for entry in filter(None, info["entries"]):
            yield from _videos(entry, inherited | channel)
    else:
        # The videos embedded in one page all have that page's address, and differ only in their own.
        own = {"webpage_url": info.get("url")} if info.get("extractor") in ("html5", "generic") else {}
        yield Source(**inherited | fields_of(info | (own if info.get("playlist_index") else {})))


def fetch(source: Source, folder: Path, settings: Download, max_seconds: float | None) -> Source:
    """The source with its file, captions and licence. One that turns out too long comes back without a file."""
    if not (done := folder / "source.json").exists():
        options = {
            "outtmpl": "video.%(ext)s",
            "paths": {"home": str(folder)},
            "format_sort": [f"res:{settings.max_height}"],
            "playlist_items": "1",
        }
        with _client(settings, source.place, **options) as client:
            info = client.extract_info(source.url, download=False)
            if "entries" in info:
                info = next(iter(info["entries"]), dict[str, Any]())
            known = Source(**{"id": source.id} | fields_of(info) | source.model_dump(exclude_defaults=True))
            known.duration = info.get("duration") or known.duration
            if info.get("is_live") or not info:
                raise Unavailable(f"{source.url} is a live stream or an empty list")
            if max_seconds and (known.duration or 0) >= max_seconds:
                return known
            language = (known.language or "en").partition("-")[0]
            # One track only: YouTube offers a hundred machine translations.
            offered = [*(info.get("subtitles") or {}), *(info.get("automatic_captions") or {})]
            tracks = [name for name in offered if name not in ("live_chat", "danmaku")]
            wanted = sorted(tracks, key=lambda name: name.partition("-")[0] != language)[:1]
            client.params.update(
                writesubtitles=True, writeautomaticsub=True, subtitleslangs=wanted, subtitlesformat="vtt/srt"
            )
            known.path = Path(Path(client.process_ie_result(info)["requested_downloads"][0]["filepath"]).name)
        if name := captions_by_video(path.name for path in folder.iterdir()).get("video"):
            known.captions = Path(name)
        write_text(done, known.line())
    known = Source.model_validate_json(done.read_bytes())
    if not (path := folder / str(known.path)).exists():
        shutil.rmtree(folder)
        raise Unavailable(f"the download of {source.url} is missing; run the command again")
    return known.model_copy(update={"path": path, "captions": known.captions and folder / known.captions})
