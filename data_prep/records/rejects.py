"""Records that could not be used: each is written down with its place and reason."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from pydantic import BaseModel

from data_prep.errors import InputError
from data_prep.jobs.atomic import write_text

DEFAULT_MAX_SHARE = 0.1


class Reject(BaseModel):
    file: str
    line: int | None = None
    item: int | None = None  # The place in a JSON array, from 1, where lines mean nothing.
    reason: str

    def __str__(self) -> str:
        place = f":{self.line}" if self.line else f" (item {self.item})" if self.item else ""
        return f"{self.file}{place}: {self.reason}"


def rejects_folder(out: Path) -> Path:
    return out / "rejects"


def write_rejects(out: Path, name: str, rejects: Iterable[Reject]) -> None:
    path = rejects_folder(out) / f"{name}.jsonl"
    if text := "".join(reject.model_dump_json(exclude_none=True) + "\n" for reject in rejects):
        write_text(path, text)
    else:
        path.unlink(missing_ok=True)


def read_rejects(out: Path) -> Iterator[Reject]:
    for path in sorted(rejects_folder(out).glob("*.jsonl")):
        yield from map(Reject.model_validate_json, path.read_bytes().splitlines())


def check_share(rejected: int, accepted: int, max_share: float, out: Path) -> None:
    if not accepted:
        raise InputError(f"no record could be used; see {rejects_folder(out)}" if rejected else "found no records")
    if rejected > max_share * (rejected + accepted):
        raise InputError(
            f"{rejected} of {rejected + accepted} records were rejected, more than {max_share:.0%}. The rest are in "
            f"{out}. Fix the causes listed in {rejects_folder(out)}, or accept the loss with --max-rejected"
        )
