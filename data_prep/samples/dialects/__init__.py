"""A dialect is a prompt, an action syntax and a coordinate convention."""

from data_prep.errors import InputError
from data_prep.samples.dialects.base import Dialect
from data_prep.samples.dialects.video2gui import Video2Gui

DEFAULT_DIALECT = "video2gui"
DIALECTS: dict[str, Dialect] = {"video2gui": Video2Gui()}


def get_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"unknown dialect {name!r}; choose from {', '.join(DIALECTS)}")
    return DIALECTS[name]
