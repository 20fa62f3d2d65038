"""Prompts are text files beside the code that sends them."""

from pathlib import Path
from string import Template


class Prompts:
    def __init__(self, module_file: str) -> None:
        files = Path(module_file).parent.glob("*.txt")
        self._texts = {path.stem: path.read_text(encoding="utf-8").strip() for path in files}

    def __call__(self, name: str, /, **values: object) -> str:
        """Values go in as they are: a `$` in a video's title is not expanded."""
        return Template(self._texts[name]).substitute(values)

    def tokens(self, name: str) -> float:
        return len(self._texts[name]) / 4
