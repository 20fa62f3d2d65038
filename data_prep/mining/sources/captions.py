"""WebVTT and SRT, as people and YouTube's recogniser write them."""

import html
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from data_prep.errors import InputError

SUFFIXES = (".vtt", ".srt")
MAX_BYTES = 32 * 2**20
_TIME = r"(?:\d+:)?\d+:\d+(?:[.,]\d+)?"
_TIMING = re.compile(rf"^[ \t]*({_TIME})[ \t]*-->[ \t]*({_TIME}).*", re.MULTILINE)
_MARKUP = re.compile(r"</?(?:[cibuv]|font|lang|ruby|rt)(?:[. ][^<>]*)?>|<[\d:.]+>|\{\\[^{}]*\}", re.IGNORECASE)


class Caption(NamedTuple):
    start: float
    stop: float
    text: str


def parse_clock(text: str) -> float:
    """Seconds, from 83, 01:23 or 0:01:23.5."""
    if not re.fullmatch(r"(\d+:){0,2}\d+([.,]\d+)?", text := text.strip()):
        raise ValueError(f"{text!r} is not a time as mm:ss")
    return sum(float(part) * 60**place for place, part in enumerate(reversed(text.replace(",", ".").split(":"))))


def clock(seconds: float) -> str:
    minutes, rest = divmod(round(seconds, 1), 60)
    return f"{minutes:02.0f}:{rest:04.1f}".removesuffix(".0")


def read_captions(path: Path) -> list[Caption]:
    if path.stat().st_size > MAX_BYTES:
        raise InputError(f"{path} is larger than the limit of {MAX_BYTES // 2**20} MiB")
    try:
        text = path.read_text(encoding="utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8; save the captions as UTF-8") from error
    head, *cues = _TIMING.split(text + "\n\n")
    if not cues and head.strip() and not head.startswith("WEBVTT"):
        raise InputError(f"{path} holds no caption with a time such as 00:01:02.000 --> 00:01:04.000")
    rolling = bool(re.search(r"<[\d:.]+><c", text))  # Automatic captions show each line again as it scrolls up.
    captions, last = list[Caption](), ""
    for start, stop, body in zip(cues[::3], cues[1::3], cues[2::3], strict=True):
        # What follows a blank line is a note, or the next cue's name or number.
        body = body.partition("\n\n")[0] if "\n\n" in body else re.sub(r"\n\d+[ \t]*\n\Z", "", body)
        lines = [line for raw in body.splitlines() if (line := " ".join(html.unescape(_MARKUP.sub("", raw)).split()))]
        if rolling and lines[:1] == [last]:
            del lines[0]
        if lines:
            captions.append(Caption(parse_clock(start), parse_clock(stop), " ".join(lines)))
            last = lines[-1]
    return sorted(captions)


def said(captions: Sequence[Caption], start: float, stop: float) -> str:
    return " ".join(caption.text for caption in captions if caption.start < stop and caption.stop > start)


def captions_by_video(names: Iterable[str], language: str | None = None) -> dict[str, str]:
    """The best caption file for each video's stem: `a.vtt`, then `a.LANGUAGE.vtt`, then English, then any."""
    ranked: dict[str, tuple[int, str]] = {}
    for name in names:
        if (path := Path(name)).suffix.lower() not in SUFFIXES:
            continue
        claims = [(path.stem, 0)]
        if found := re.fullmatch(r"(.+)\.([a-z]{2,3})(?:[-_][\w-]+)?", path.stem):
            claims.append((found[1], 1 if found[2] == language else 2 if found[2] == "en" else 3))
        for stem, rank in claims:
            ranked[stem] = min(ranked.get(stem, (rank, name)), (rank, name))
    return {stem: name for stem, (_, name) in ranked.items()}
