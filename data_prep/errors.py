"""The error that blames the input, not the program."""

import json

from pydantic import ValidationError


class InputError(ValueError):
    """A file or setting that cannot be used. The message names the cause and the way out."""


def reason(error: Exception) -> str:
    """One line that says what is wrong, with the field's path where validation gives one."""
    if isinstance(error, KeyError):
        return f"missing field {error}"
    if isinstance(error, json.JSONDecodeError):
        return f"{error.doc[:80]!r} should be JSON: {error}"
    if not isinstance(error, ValidationError):
        return str(error)
    problems = []
    for problem in error.errors()[:3]:
        place = ".".join(str(part) for part in problem["loc"])
        message = problem["msg"].removeprefix("Value error, ")
        problems.append(f"{place}: {message}" if place else message)
    return "; ".join(problems)
