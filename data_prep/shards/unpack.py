"""`unpack`: every sample of a folder of shards as a chat record."""

import tempfile
from collections.abc import Sequence
from functools import lru_cache, partial
from pathlib import Path

from data_prep.errors import InputError
from data_prep.jobs.atomic import join_files, replacing
from data_prep.jobs.runner import LOCAL, Runner
from data_prep.records.jsonl import to_line
from data_prep.records.schema import IMAGE_MARK, Chat, ImagePart, Message, TextPart
from data_prep.samples.conversation import Picture, Turn
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.reader import Shards

UNIT_TOKENS = 2**21


def unpack(folder: Path, out: Path, overwrite: bool = False, runner: Runner = LOCAL) -> int:
    """Write `out/samples.jsonl` and `out/images/`, and return the number of samples."""
    packs, target = len(shards := Shards(folder)), out / "samples.jsonl"
    if target.exists() and not overwrite:
        raise InputError(f"{target} exists; choose another --out, or replace it with --overwrite")
    (out / "images").mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=out, prefix=".") as parts, replacing(target) as scratch:
        size = UNIT_TOKENS // shards.manifest.seq_len
        units = [(range(packs)[start : start + size], Path(parts, str(start))) for start in range(0, packs, size)]
        count = sum(runner.map(partial(_write, folder, shards.manifest.digest, out), units, "unpacking", out))
        join_files((part for _, part in units), scratch)
    return count


@lru_cache(maxsize=1)
def _opened(folder: Path, _digest: str) -> tuple[Shards, ChatTokenizer]:
    return Shards(folder), ChatTokenizer(folder)


def _write(folder: Path, digest: str, out: Path, unit: tuple[range, Path]) -> int:
    (numbers, part), (shards, tokenizer), count = unit, _opened(folder, digest), 0
    with part.open("w", encoding="utf-8") as file:
        for pack in map(shards.read, numbers):
            for picture in pack.pictures:
                (out / _path(picture)).write_bytes(pack.content[picture.name])
            for sample in pack.samples():
                record = Chat(
                    id=sample.id,
                    objective=sample.objective,
                    images=[_path(picture) for picture in sample.span.pictures],
                    messages=[_message(turn) for turn in tokenizer.decode(sample.span)],
                )
                file.write(to_line(record))
                count += 1
    return count


def _path(picture: Picture) -> str:
    return f"images/{Path(picture.name).name}"


def _message(turn: Turn) -> Message:
    parts: Sequence[str | Picture] = turn.parts
    if any(isinstance(part, str) and IMAGE_MARK in part for part in parts):
        return Message(role=turn.role, content=[TextPart(text=p) if isinstance(p, str) else ImagePart() for p in parts])
    return Message(role=turn.role, content="".join(part if isinstance(part, str) else IMAGE_MARK for part in parts))
