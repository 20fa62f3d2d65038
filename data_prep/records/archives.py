"""Images that stay inside a tar. A record names one as `FILE.tar#OFFSET/NAME`, by the offset of its header."""

import re
import tarfile
from collections.abc import Iterator
from pathlib import Path

from data_prep.errors import InputError

_MEMBER = re.compile(r"(.+\.tar)#(\d+)/(.+)", re.DOTALL)


def member_path(tar: str, offset: int, name: str) -> str:
    return f"{tar}#{offset}/{name}"


def stored_in(path: Path) -> Path:
    """The file that holds these bytes: the tar, or else `path` itself."""
    return Path(match[1]) if (match := _MEMBER.fullmatch(str(path))) else path


def members(tar: Path) -> Iterator[tarfile.TarInfo]:
    """The regular files. Only headers are read."""
    try:
        with tarfile.open(tar, "r:") as archive:
            yield from (member for member in archive if member.isfile())
    except tarfile.TarError as error:
        raise InputError(
            f"{tar} is damaged, cut short or compressed ({error}); a whole, plain tar is needed"
        ) from error


def read_bytes(path: Path, limit: int) -> bytes:
    """Of a file or of a tar's member."""
    if not stored_in(path).is_file():
        raise InputError("is missing")
    with stored_in(path).open("rb") as file:
        size = file.seek(0, 2)
        file.seek(0)
        if match := _MEMBER.fullmatch(str(path)):
            file.seek(int(match[2]))
            try:
                member = tarfile.TarFile(fileobj=file).next()
            except tarfile.TarError:
                member = None
            if member is None or not member.name.endswith(match[3]):
                raise InputError("is no longer at that place in its tar; run `import` again")
            size = member.size
            file.seek(member.offset_data)
        if size > limit:
            raise InputError(f"is larger than the limit of {limit // 2**20} MiB")
        return file.read(size)
