"""The elements of a JSON array, streamed with their byte offsets, so that reading can start at any of them."""

import codecs
import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from data_prep.errors import InputError

MAX_ELEMENT_BYTES = 256 * 2**20  # Mind2Web keeps every page's HTML in its task.
CHUNK = 2**20
_SPACE, _AFTER = re.compile(r"[ \t\r\n]*"), re.compile(r"[ \t\r\n]*([,\]])")
_DECODER = json.JSONDecoder()


def read_elements(path: Path, offset: int = 0) -> Iterator[tuple[int, bytes]]:
    """From the start of the file, or from an offset that this gave. Latin-1 keeps one character to a byte."""
    with path.open("rb") as file:
        if not offset:
            offset = file.read(4096 + len(codecs.BOM_UTF8)).index(b"[") + 1
        file.seek(offset)
        text, at = "", 0
        while True:
            at = _SPACE.match(text, at).end()  # type: ignore[union-attr]
            end, after, problem = _element(text, at)
            if after:
                if end > at:
                    yield offset + at, text[at:end].encode("latin-1")
                if after[1] == "]":
                    if text[after.end() :].strip() or file.read(CHUNK).strip():
                        raise InputError(f"more follows the array at byte {offset + after.end():,}")
                    return
                at = after.end()
                continue
            if len(text) - at > MAX_ELEMENT_BYTES:
                raise InputError(f"an element is larger than the limit of {MAX_ELEMENT_BYTES // 2**20} MiB")
            if problem or not (more := file.read(max(CHUNK, len(text) - at))):
                raise InputError(f"not valid JSON near byte {offset + end:,}: {problem or 'the file is cut short'}")
            text, offset, at = text[at:] + more.decode("latin-1"), offset + at, 0


def _element(text: str, at: int) -> tuple[int, Any, str | None]:
    """Its end, the comma or bracket behind it, and a fault that more text could not cure."""
    try:
        end = at if text.startswith("]", at) else _DECODER.raw_decode(text, at)[1]
    except RecursionError:
        return at, None, "it is nested too deeply"
    except json.JSONDecodeError as error:
        unfinished = error.msg.startswith("Unterminated") or error.pos > len(text) - 16
        return error.pos, None, None if unfinished else error.msg
    after = _AFTER.match(text, end)
    return end, after, "Expecting ',' delimiter" if not after and len(text[end : end + 4096].strip()) > 32 else None
