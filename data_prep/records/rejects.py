"""Records that could not be used: each is written down with its place and reason."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_or_remove

DEFAULT_MAX_SHARE = 0.1


class Reject(BaseModel):
    file: str
    line: int | None = None
    item: int | None = None  # The place in a JSON array, from 1, where lines mean nothing.
    reason: str
    partly: bool | None = None  # The rest of it was kept.

    def to_line(self) -> str:
        return self.model_dump_json(exclude_none=True) + "\n"

    @property
    def place(self) -> str:
        return self.file + (f":{self.line}" if self.line else f" (item {self.item})" if self.item else "")

    def __str__(self) -> str:
        return f"{self.place}: {self.reason}"


def rejects_folder(out: Path) -> Path:
    return out / "rejects"


def write_rejects(out: Path, name: str, rejects: Iterable[Reject]) -> None:
    write_or_remove(rejects_folder(out) / f"{name}.jsonl", (reject.to_line() for reject in rejects))


def reject_files(out: Path) -> list[Path]:
    return [path for path in sorted(rejects_folder(out).glob("*.jsonl")) if path.stat().st_size]


def read_rejects(out: Path) -> Iterator[Reject]:
    for path in reject_files(out):
        yield from read_reject_file(path)


def read_reject_file(path: Path) -> Iterator[Reject]:
    if path.exists():
        with path.open("rb") as file:
            yield from map(Reject.model_validate_json, file)


def check_share(rejected: int, accepted: int, max_share: float, out: Path) -> None:
    if not accepted:
        raise InputError(f"no record could be used; see {rejects_folder(out)}" if rejected else "found no records")
    if rejected > max_share * (rejected + accepted):
        raise InputError(
            f"{rejected} of {rejected + accepted} records were rejected, more than {max_share:.0%}. The rest are in "
            f"{out}. Fix the causes listed in {rejects_folder(out)}, or accept the loss with --max-rejected"
        )
