"""Coordinates inside a conversation's free text, which must follow its image through the resize."""

import re
from collections.abc import Iterator

from data_prep.errors import InputError
from data_prep.records.geometry import Size
from data_prep.samples.conversation import Picture

_NUMBER = r"\d{1,6}(?:\.\d+)?"
_PAIR = rf"({_NUMBER})\s*,\s*({_NUMBER})"
_LISTED = re.compile(rf"[(\[]\s*{_PAIR}(?:\s*,\s*{_PAIR})?\s*(?=[)\]]|,\s*[a-z])")  # (1, 2), [1, 2, 3, 4], f(1, 2, a=3)
_TAGGED = re.compile(rf"<(?:point|b?box)>({_NUMBER}) ({_NUMBER})(?: ({_NUMBER}) ({_NUMBER}))?<")
_NAMED = re.compile(rf"""(?<![a-zA-Z])([xy])[12]?["']?\s*[=:]\s*["']?({_NUMBER})(?!\d)""")  # x=1, "y": 2, x1="3"


def _places(text: str) -> Iterator[tuple[int, int, int]]:
    """The start and stop of each number, and its axis."""
    for match in (*_LISTED.finditer(text), *_TAGGED.finditer(text)):
        yield from ((*match.span(n + 1), n % 2) for n, number in enumerate(match.groups()) if number)
    for match in _NAMED.finditer(text):
        yield *match.span(2), "xy".index(match[1])


def may_hold_pixels(text: str) -> bool:
    places = list(_places(text))
    return len({axis for *_, axis in places}) == 2 and any(float(text[start:stop]) > 1 for start, stop, _ in places)


def follow_resize(text: str, unit: str | None, shown: Picture | None) -> str:
    """`unit` is the record's `coordinates`, and `shown` the image that the text is about."""
    if not (unit and shown and shown.original and may_hold_pixels(text)):
        return text
    if unit == "pixels":
        return _rescaled(text, shown, shown.original)
    _refuse_if_scaled(shown, shown.original)
    return text


def _rescaled(text: str, picture: Picture, original: Size) -> str:
    """From pixels of the image's file to pixels of the image as the model sees it."""
    pieces, done = [], 0
    for start, stop, axis in sorted(_places(text)):
        if (value := float(text[start:stop])) > original[axis] or 0 < value < 1:
            raise InputError(f"{text[start:stop]} is not a pixel of an image of {original.width}x{original.height}")
        pieces += [text[done:start], str(round(value * picture.size[axis] / original[axis]))]
        done = stop
    return "".join([*pieces, text[done:]])


def _refuse_if_scaled(picture: Picture, original: Size) -> None:
    """Beyond rounding to whole tokens, the resize hides the size that pixels would be counted in."""
    if any(abs(old - new) > picture.unit / 2 for old, new in zip(original, picture.size, strict=True)):
        old, new = ("x".join(map(str, size)) for size in (original, picture.size))
        raise InputError(
            f"its text holds coordinates, and its image is resized from {old} to {new}. Import it with "
            "--set coordinates=pixels if they are pixels of the image's file, or with coordinates=keep to learn "
            "them as written"
        )
