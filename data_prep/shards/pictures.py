"""The images of one shard: each checked once, known by its hash, and kept on disk until its packs are written."""

from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from data_prep.errors import InputError
from data_prep.jobs.markers import Watched
from data_prep.records.archives import stored_in
from data_prep.records.images import content_name, read_content, read_plain
from data_prep.samples.conversation import Picture
from data_prep.samples.resize import ResizeRule


class PictureStore:
    def __init__(self, rule: ResizeRule, scratch: Path, watched: Watched) -> None:
        self._rule, self._scratch, self._watched = rule, scratch, watched
        self._pictures: dict[Path, Picture | str] = {}  # Or why it cannot be used.
        self._files: dict[str, Path] = {}

    def check(self, paths: Iterable[Path], threads: int) -> None:
        distinct = list(dict.fromkeys(paths))
        for path in distinct:
            self._watched.add(stored_in(path))
        with ThreadPoolExecutor(threads) as pool:
            self._pictures.update(zip(distinct, pool.map(self._check, distinct), strict=True))

    def picture(self, path: Path) -> Picture:
        if isinstance(found := self._pictures[path], str):
            raise InputError(found)
        return found

    def content(self, picture: Picture) -> bytes:
        path = self._files[picture.name]
        content = read_content(path)
        if content_name(content, picture.name.rpartition(".")[2]) != picture.name:
            raise InputError(f"{path} changed while it was being packed; run the command again")
        return content

    def _check(self, path: Path) -> Picture | str:
        try:
            image = read_plain(path)
            name = content_name(image.content, image.extension)
            picture = Picture(name, self._rule.resized(image.size), self._rule.unit, image.size)
        except ValueError as error:
            return str(error)
        self._files[picture.name] = path if image.untouched else self._scratch / picture.name
        if not image.untouched:
            self._files[picture.name].write_bytes(image.content)
        return picture
