"""The images of one shard: each checked once, known by its hash, and kept on disk until its packs are written."""

import hashlib
from pathlib import Path

from data_prep.errors import InputError
from data_prep.records.images import read_plain
from data_prep.samples.conversation import Picture
from data_prep.samples.resize import ResizeRule


def content_name(content: bytes, extension: str) -> str:
    return f"{hashlib.sha256(content).hexdigest()[:32]}.{extension}"


def file_state(path: Path) -> tuple[int, int] | None:
    """Enough to notice that a file appeared, went or changed."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_size, status.st_mtime_ns


class PictureStore:
    def __init__(self, rule: ResizeRule, scratch: Path) -> None:
        self._rule, self._scratch = rule, scratch
        self._pictures: dict[Path, Picture] = {}
        self._files: dict[str, Path] = {}
        self.states: dict[str, tuple[int, int] | None] = {}  # Of every file asked for, usable or not.

    def add(self, path: Path) -> Picture:
        if path not in self._pictures:
            self.states[str(path)] = file_state(path)
            image = read_plain(path)
            name = content_name(image.content, image.extension)
            self._pictures[path] = Picture(name, self._rule.resized(image.size), self._rule.unit)
            self._files[name] = path if image.untouched else self._scratch / name
            if not image.untouched:
                self._files[name].write_bytes(image.content)
        return self._pictures[path]

    def content(self, picture: Picture) -> bytes:
        path = self._files[picture.name]
        content = path.read_bytes()
        if content_name(content, picture.name.rpartition(".")[2]) != picture.name:
            raise InputError(f"{path} changed while it was being packed; run the command again")
        return content
