"""A dialect is a prompt, an action syntax and a coordinate convention."""

from data_prep.errors import InputError
from data_prep.samples.dialects.base import Dialect, History
from data_prep.samples.dialects.qwen import Qwen
from data_prep.samples.dialects.tongui import TongUi
from data_prep.samples.dialects.ui_tars import UiTars, UiTars1
from data_prep.samples.dialects.video2gui import Video2Gui

__all__ = ["DEFAULT_DIALECT", "DIALECTS", "Dialect", "History", "get_dialect"]

DEFAULT_DIALECT = "video2gui"
DIALECTS: dict[str, Dialect] = {
    "video2gui": Video2Gui(),
    "qwen": Qwen(),
    "tongui": TongUi(),
    "ui_tars": UiTars(),
    "ui_tars_1": UiTars1(),
}


def get_dialect(name: str) -> Dialect:
    if name not in DIALECTS:
        raise InputError(f"unknown dialect {name!r}; choose from {', '.join(DIALECTS)}")
    return DIALECTS[name]
