"""What an importer may ask for while it converts: options, images, and a note of what it left out."""

import os
import tempfile
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import product
from pathlib import Path

from data_prep.errors import InputError
from data_prep.jobs.markers import Watched
from data_prep.records.geometry import Size
from data_prep.records.images import content_name, opened, read_size
from data_prep.records.jsonl import read_json
from data_prep.records.paths import relative


@dataclass
class Context:
    out: Path
    work: Path  # This import's bookkeeping.
    root: Path | None  # Given by the user, where the images are not beside their labels.
    options: Mapping[str, str]
    watched: Watched = field(default_factory=Watched)  # A unit is redone when one of these files changes.
    losses: list[str] = field(default_factory=list)  # The parts of the present item that were left out, and why.
    _splits: dict[Path, set[str]] = field(default_factory=dict)

    def find(self, name: str, labels: Path, *subfolders: str) -> str:
        """The image's path as a record must give it. It is sought beside `labels` and one folder up."""
        return self._seek(name, labels, *subfolders)

    def measure(self, name: str, labels: Path, *subfolders: str) -> tuple[str, Size]:
        return (image := self._seek(name, labels, *subfolders)), self.size(image)

    def _seek(self, name: str, labels: Path, *subfolders: str) -> str:
        name, tried = name.replace("\\", "/"), []
        for folder in _folders(self.root, labels, subfolders):
            # A Path costs more to make than to look up.
            if os.path.isfile(path := os.path.join(folder, name)):  # noqa: PTH113, PTH118
                self.watched.add(found := Path(path))
                return self.relative(found)
            tried.append(path)
        self.watched.update(dict.fromkeys(tried))
        raise InputError(f"image {tried[0]} is missing; if the images are elsewhere, name their folder with --images")

    def relative(self, path: Path) -> str:
        return relative(path, self.out)

    def size(self, image: str) -> Size:
        return read_size(self.out / image)

    def store(self, content: bytes) -> str:
        """Save an image that has no file of its own. Its name is its hash, so no dataset chooses where it goes."""
        with opened(content, "inside the file") as image:
            name = content_name(content, str(image.format).lower().replace("jpeg", "jpg"))
        path = self.out / "images" / name[:2] / name[2:4] / name
        if not path.is_file() or path.stat().st_size != len(content):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.TemporaryDirectory(dir=path.parent, prefix=".") as scratch:  # Two workers may hold it.
                Path(scratch, name).write_bytes(content)
                Path(scratch, name).replace(path)
        self.watched.add(path)
        return path.relative_to(self.out).as_posix()

    def flag(self, name: str) -> bool:
        return self.choice(name, "true", "false") == "true"

    def choice(self, name: str, *allowed: str) -> str:
        if (value := self.options[name].lower()) not in allowed:
            raise SettingError(f"--set {name} is {' or '.join(allowed)}, not {value!r}")
        return value

    def in_split(self, episode: object, *usual_files: Path) -> bool:
        """By the dataset's file of splits: the one named, or else the first of the usual ones that exists."""
        named, split = self.options["splits"], self.options["split"]
        path = next((path for path in ([Path(named)] if named else usual_files) if self.watched.add(path)), None)
        if named and not path:
            raise SettingError(f"--set splits: {named} does not exist")
        if split == "all":
            return True
        if not path:
            raise SettingError(
                f"{usual_files[0]} is missing, so test episodes cannot be told from the rest. Name the dataset's file "
                "of splits with --set splits=FILE, or take every episode with --set split=all"
            )
        if path not in self._splits:
            if split not in (splits := read_json(path)):
                raise SettingError(f"--set split: {path} has {', '.join(splits)}, but no {split}")
            self._splits[path] = {str(id).removesuffix(".json") for id in splits[split]}
        return str(episode) in self._splits[path]


@lru_cache(maxsize=16)
def _folders(root: Path | None, labels: Path, subfolders: tuple[str, ...]) -> list[str]:
    bases = [root] if root else [labels.parent, labels.parent.parent]
    order = ("", *subfolders) if root else (*subfolders, "", "images")
    return [str(base / subfolder) for base, subfolder in product(bases, order)]


SPLIT_OPTIONS = {"split": "train", "splits": ""}


class SettingError(InputError):
    """It would reject every item alike, so it stops the import."""
