"""For each name or role on standard input, print where the topmost such control is, or null."""

import json
import sys
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import pyatspi


def showing(parent: Any) -> Iterator[Any]:
    for child in parent:
        if child is not None and child.getState().contains(pyatspi.STATE_SHOWING):
            yield child
            yield from showing(child)


def find(name: str) -> list[int] | None:
    for program in pyatspi.Registry.getDesktop(0):
        for control in reversed(list(showing(program))):
            if name in (control.name.strip(), control.getRoleName()):
                x, y, width, height = control.queryComponent().getExtents(pyatspi.DESKTOP_COORDS)
                if x >= 0 and y >= 0:
                    return [x, y, x + width, y + height]
    return None


if __name__ == "__main__":
    for line in sys.stdin:
        box = None
        with suppress(Exception):  # A menu may close while it is being read; the caller asks again.
            box = find(line.strip())
        print(json.dumps(box), flush=True)
