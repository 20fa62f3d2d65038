"""A unit's completion marker. It holds what the unit was made from, so that a rerun can tell whether it is current."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from data_prep.jobs.atomic import write_text
from data_prep.jobs.locations import is_local

FileState = tuple[int, int] | None
Summary = TypeVar("Summary", bound=BaseModel)


def file_state(path: Path) -> FileState:
    """Enough to notice that a file appeared, went or changed."""
    try:
        if is_local(path):
            return (status := path.stat()).st_size, status.st_mtime_ns
        remote: Any = path
        return remote.fs.size(remote.path), remote.fs.checksum(remote.path)
    except (OSError, ValueError):
        return None


class Watched(dict[str, FileState]):
    """The files that a unit asked for, usable or not, as they were then."""

    def add(self, path: Path) -> FileState:
        if (name := str(path)) not in self:
            self[name] = file_state(path)
        return self[name]


class Marker(BaseModel):
    inputs: str
    files: dict[str, FileState]
    outputs: list[FileState]
    summary: dict[str, Any]


def once(
    marker: Path, inputs: object, outputs: Iterable[Path], kind: type[Summary], work: Callable[[Watched], Summary]
) -> Summary:
    """Do `work` unless it was finished with `inputs` of the same repr, and no file it read or wrote has changed."""
    digest, outputs = hashlib.sha256(repr(inputs).encode(errors="backslashreplace")).hexdigest(), list(outputs)
    with suppress(FileNotFoundError, ValidationError):
        before = Marker.model_validate_json(marker.read_bytes())
        same = before.inputs == digest and before.outputs == list(map(file_state, outputs))
        if same and all(file_state(Path(name)) == state for name, state in before.files.items()):
            return kind.model_validate(before.summary)
    marker.unlink(missing_ok=True)
    summary = work(files := Watched())
    done = Marker(inputs=digest, files=files, outputs=list(map(file_state, outputs)), summary=summary.model_dump())
    write_text(marker, done.model_dump_json())
    return summary
