"""Captions for a video that has none, from Whisper. It loads torch when first used."""

import threading
from functools import cache
from pathlib import Path
from typing import Any

from data_prep.mining.annotators.base import Halt
from data_prep.mining.sources.captions import Caption
from data_prep.mining.sources.sound import RATE, read_sound

_ONE_AT_A_TIME = threading.Lock()


@cache
def _recogniser(model: str) -> Any:
    import transformers

    try:
        return transformers.pipeline("automatic-speech-recognition", model)
    except (OSError, ValueError) as error:
        raise Halt(f"cannot load {model}; set whisper to a model's name or folder, or to null: {error}") from error


def transcribe(path: Path, duration: float, model: str) -> list[Caption]:
    """Silence is not transcribed: Whisper would make words up for it."""
    if (sound := read_sound(path, [(0, duration)])) is None:
        return []
    with _ONE_AT_A_TIME:
        heard = _recogniser(model)({"raw": sound, "sampling_rate": RATE}, return_timestamps=True)
    chunks = ((chunk["timestamp"], chunk["text"].strip()) for chunk in heard["chunks"])
    return [Caption(start or 0, min(stop or duration, duration), text) for (start, stop), text in chunks if text]
