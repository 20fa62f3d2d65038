"""From what the user names to a stream of sources, in flat memory."""

import os
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import Any

from data_prep.errors import InputError, reason
from data_prep.mining.settings import Download
from data_prep.mining.sources.captions import captions_by_video
from data_prep.mining.sources.sites import SEARCHES, Unavailable, look_up
from data_prep.mining.sources.source import Source, fields_of, is_url, url_id
from data_prep.mining.sources.tables import READERS
from data_prep.records.jsonl import read_json
from data_prep.records.rejects import Reject

VIDEOS = (".mp4", ".mkv", ".webm", ".mov", ".m4v", ".avi", ".flv", ".wmv", ".mpg", ".mpeg", ".ts", ".ogv")
PAGES = (".html", ".htm")
INFO = ".info.json"
Found = Source | Reject


@dataclass
class Finder:
    out: Path
    download: Download = field(default_factory=Download)
    articles: bool = False
    duplicates: int = 0

    def __post_init__(self) -> None:
        self._captions_in = lru_cache(64)(lambda folder, language: captions_by_video(os.listdir(folder), language))  # noqa: PTH208

    def find(self, names: Sequence[str]) -> Iterator[Found]:
        for name in names:  # Before any work, so that a typing mistake costs nothing.
            if not _is_remote(name) and not Path(name).exists():
                raise InputError(f"{name} does not exist")
        return (found for name in names for found in self._named(name))

    def distinct(self, found: Iterable[Found]) -> Iterator[Found]:
        with closing(sqlite3.connect("")) as seen:  # A nameless database lives on disk, with a small cache.
            seen.execute("CREATE TABLE ids (id TEXT PRIMARY KEY) WITHOUT ROWID")
            for item in found:
                if isinstance(item, Reject) or seen.execute("INSERT OR IGNORE INTO ids VALUES (?)", [item.id]).rowcount:
                    yield item
                else:
                    self.duplicates += 1

    def _named(self, name: str) -> Iterator[Found]:
        path = Path(name)
        if _is_remote(name):
            yield from self._address(name)
        elif path.is_dir():
            yield from self._folder(path)
        elif path.suffix.lower() in READERS:
            yield from self._table(path)
        elif path.suffix.lower() in PAGES and not self.articles:
            raise InputError(f"{path} is an article; only --route tongui reads those")
        else:
            yield self._file(path, named=True)

    def _address(self, url: str) -> Iterator[Found]:
        if self._is_article(url):
            yield Source(id=url_id(url), url=url, kind="article")
            return
        try:
            yield from look_up(url, self.download)
        except Unavailable as error:
            yield Reject(file=url, reason=str(error))

    def _is_article(self, url: str) -> bool:
        """Any address that is neither a video file nor on a site that yt-dlp knows."""
        if not (self.articles and url_id(url) == url.partition("#")[0] and is_url(url)):
            return False
        from yt_dlp.extractor import gen_extractor_classes

        known = any(site.suitable(url) for site in gen_extractor_classes() if site.IE_NAME != "generic")
        return not known and not url.partition("?")[0].lower().endswith(VIDEOS)

    def _folder(self, top: Path) -> Iterator[Found]:
        wanted, out, empty = (*VIDEOS, *(PAGES if self.articles else ())), self.out.resolve(), True
        for parent, folders, names in os.walk(top):
            # A browser keeps a saved page's frames and clips in NAME_files.
            kept = (name for name in folders if not name.startswith(".") and not name.endswith("_files"))
            folders[:] = sorted(name for name in kept if Path(parent, name).resolve() != out)
            stems = {Path(name).stem for name in names if name.lower().endswith(VIDEOS)}
            for name in sorted(name for name in names if not name.startswith(".")):
                if name.lower().endswith(wanted) or (name.endswith(INFO) and name.removesuffix(INFO) not in stems):
                    empty = False
                    if name.lower().endswith(wanted) or not _is_playlist(Path(parent, name)):
                        yield self._file(Path(parent, name), named=False)
        if empty:
            raise InputError(f"{top} holds no video ({', '.join(wanted)}); a metadata table must be named itself")

    def _file(self, path: Path, named: bool) -> Found:
        if (printable := os.fsencode(path).decode(errors="replace")) != str(path):
            return Reject(file=printable, reason="its name is not UTF-8; rename it")
        try:
            if path.name.endswith(INFO):
                return self._row(read_json(path), path.parent)
            return self._local(path, {"named": named})
        except ValueError as error:
            return Reject(file=str(path), reason=reason(error))

    def _table(self, path: Path) -> Iterator[Found]:
        for line, row in READERS[path.suffix.lower()](path):
            try:
                if isinstance(row, InputError):
                    raise row
                yield self._row(row, path.parent)
            except ValueError as error:
                yield Reject(file=str(path), line=line, reason=reason(error))

    def _row(self, row: dict[str, Any], folder: Path) -> Source:
        fields = fields_of(row)
        if "path" in fields:
            return self._local(folder / fields.pop("path").replace("\\", "/"), fields)
        if "url" not in fields:
            raise InputError("it has no url, no path and no YouTube id")
        return Source(**fields, kind="article" if row.get("kind") == "article" else "video")

    def _local(self, path: Path, given: dict[str, Any]) -> Source:
        if not path.is_file():
            raise InputError(f"{path} does not exist")
        path = path.parent.resolve() / path.name
        info = path.with_name(path.stem + INFO)
        fields: dict[str, Any] = (fields_of(read_json(info)) if info.exists() else {}) | given | {"path": path}
        if not fields.get("id", "").startswith(("youtube:", "bilibili:")):  # Elsewhere videos can share a page.
            fields["id"] = os.path.relpath(path, self.out.resolve())
        if path.suffix.lower() in PAGES:
            return Source(**fields, kind="article")
        name = self._captions_in(path.parent, str(fields.get("language")).partition("-")[0]).get(path.stem)
        return Source(**fields, captions=name and path.with_name(name))


def _is_remote(name: str) -> bool:
    return is_url(name) or (name.startswith(SEARCHES) and ":" in name)


def _is_playlist(info: Path) -> bool:
    """yt-dlp leaves an info file for the list itself beside those of its videos."""
    try:
        return read_json(info).get("_type") == "playlist"
    except (InputError, AttributeError):
        return False
