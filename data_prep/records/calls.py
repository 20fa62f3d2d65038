"""Actions as models and datasets write them: Python calls, several to a step, with keys joined in one string."""

import ast
import math
import warnings
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple

from data_prep.errors import InputError
from data_prep.records.actions import Action
from data_prep.records.geometry import Point

MAX_CODE_CHARACTERS = 100_000
TAP_DISTANCE = 0.04  # Android in the Wild's.
OPPOSITE = {"up": "down", "down": "up", "left": "right", "right": "left"}


class Call(NamedTuple):
    name: str  # Without its module, in lower case.
    positional: list[Any]
    named: dict[str, Any]

    def bind(self, *names: str) -> dict[str, Any]:
        """All arguments by name, given the order of the function's parameters."""
        return dict(zip(names, self.positional, strict=False)) | self.named


def parse_calls(code: str) -> list[Call]:
    """Calls with literal arguments. Imports and comments are passed over, and nothing is ever evaluated."""
    if len(code) > MAX_CODE_CHARACTERS:
        raise InputError(f"an action is longer than the limit of {MAX_CODE_CHARACTERS:,} characters")
    try:
        with warnings.catch_warnings(action="ignore"):  # Of escapes such as the one in 'C:\data'.
            statements = ast.parse(code.strip()).body
        return [_call(node) for node in statements if not isinstance(node, ast.Import | ast.ImportFrom)]
    except (SyntaxError, ValueError, TypeError, RecursionError, MemoryError) as error:
        raise InputError(f"not plain calls with literal arguments: {code[:200]!r}") from error


def _call(node: ast.stmt) -> Call:
    match node:
        case ast.Expr(ast.Call(ast.Name(name) | ast.Attribute(ast.Name(), name), positional, named)):
            values = {str(keyword.arg): ast.literal_eval(keyword.value) for keyword in named}
            return Call(name.lower(), [ast.literal_eval(value) for value in positional], values)
    raise ValueError("not a call")


def merge(actions: Iterable[Action]) -> list[Action]:
    """Join the parts of one action: a move and what happens there, a click and typing, typing and Enter."""
    merged: list[Action] = []
    for action in actions:
        last = merged[-1] if merged else None
        if last and last.type == "type" and action.keys in (["enter"], ["return"]):
            merged[-1] = last.model_copy(update={"text": f"{last.text}\n"})
        elif last and _leads_to(last, action):
            merged[-1] = action.model_copy(update={"point": last.point, "box": last.box})
        else:
            merged.append(action)
    return merged


def _leads_to(first: Action, second: Action) -> bool:
    if first.type == "move" and second.point == first.point:
        return True
    follows = {"move": ("scroll",), "click": ("type", "drag")}.get(first.type, ())
    return second.type in follows and second.point in (None, first.point)


def only(actions: Iterable[Action]) -> Action:
    merged = merge(actions)
    if len(merged) != 1:
        raise InputError(f"{' then '.join(action.type for action in merged) or 'nothing'} is not one action")
    return merged[0]


def gesture(touch: Point, lift: Point) -> Action:
    return Action(type="click", point=touch) if math.dist(touch, lift) <= TAP_DISTANCE else swipe(touch, lift)


def swipe(touch: Point, lift: Point) -> Action:
    """As a scroll, which names the side that it reveals and not the finger's way."""
    across, down = lift.x - touch.x, lift.y - touch.y
    finger = ("down" if down > 0 else "up") if abs(down) >= abs(across) else ("right" if across > 0 else "left")
    return Action(type="scroll", direction=OPPOSITE[finger])


def split_keys(keys: str | Sequence[str]) -> list[str]:
    """`ctrl s`, `ctrl+s`, `ctrl + s`, `ctrl +` and `ctrl++`."""
    if not isinstance(keys, str):
        return list(keys)
    words = keys.replace("+", " ").split()
    return [*words, "+"] if keys.rstrip().endswith("+") else words


def join_keys(keys: list[str]) -> str | list[str]:
    """With spaces, unless that could not be read back."""
    return " ".join(keys) if split_keys(" ".join(keys)) == keys else keys
