"""Keep two commands from writing one folder at once."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from data_prep.errors import InputError
from data_prep.jobs.locations import is_local

LOCK = ".lock"


@contextmanager
def own_folder(folder: Path, proof: str, kind: str) -> Iterator[None]:
    """Take a folder that is new, holds only logs, or is already ours, as the lock or the file `proof` shows.

    The kernel lets go when the process dies, so no lock is ever stale.
    """
    ours = not folder.exists() or (folder / LOCK).exists() or (folder / proof).exists()
    if not ours and (not folder.is_dir() or any(path.suffix not in (".log", ".out") for path in folder.iterdir())):
        raise InputError(f"{folder} is not empty and is not {kind}; choose another folder")
    if not is_local(folder):  # Object stores have no locks.
        yield
        return
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / LOCK).open("a") as file:
        with suppress(OSError):  # Some cluster file systems have no locks.
            try:
                fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError:
                raise InputError(f"another job is writing {folder}; stop it, or choose another folder") from None
        if not (owner := (folder / LOCK).read_text()):
            file.write(kind)
            file.flush()
        elif owner != kind:
            raise InputError(f"{folder} is {owner}, not {kind}; choose another folder")
        yield
