"""Small models that stand in for the teacher, at a fraction of its price. This file loads torch."""

import re
import threading
from collections.abc import Sequence
from concurrent.futures import Future
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
import transformers
from PIL import Image
from safetensors.torch import load_file, save_file

from data_prep.mining.annotators.base import Halt
from data_prep.mining.excerpt import Excerpt, small_frames
from data_prep.mining.filters.quality import DIMENSIONS, SECONDS
from data_prep.mining.sources.captions import Caption
from data_prep.video.clips import Timeline
from data_prep.video.reader import Video

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SERVING_DTYPE = torch.bfloat16 if DEVICE == "cuda" else torch.float32
MAX_TOKENS, TEXT_BATCH = 512, 64
FRAMES, FRAME_SIDE, CAPTION_CHARACTERS = 12, 672, 3000
LABELS = {0: "other", 1: "gui"}
HEADS = "heads.safetensors"
_LOADING = threading.Lock()


class MetadataStudent(torch.nn.Module):
    """A text model with a classification head: an ordinary Transformers folder."""

    def __init__(self, name: str | Path, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        self.tokenizer = transformers.AutoTokenizer.from_pretrained(name, split_special_tokens=True)
        self.tokenizer.pad_token = self.tokenizer.pad_token or self.tokenizer.eos_token
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(
            name, id2label=LABELS, pad_token_id=self.tokenizer.pad_token_id, dtype=dtype
        )

    @staticmethod
    def load(folder: Path) -> "MetadataStudent":
        with _LOADING:
            return _served(MetadataStudent, folder, _changed(folder))

    def encode(self, texts: Sequence[str]) -> Any:
        return self.tokenizer(list(texts), padding=True, truncation=True, max_length=MAX_TOKENS, return_tensors="pt")

    def forward(self, inputs: Any, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.cross_entropy(self.model(**inputs).logits, labels)}

    @torch.no_grad()
    def predict(self, texts: Sequence[str]) -> list[float]:
        """The chance that each is wanted. Texts of like length share a batch, so little of it is padding."""
        order, chances = sorted(range(len(texts)), key=lambda place: len(texts[place])), torch.empty(len(texts))
        for start in range(0, len(order), TEXT_BATCH):
            places = order[start : start + TEXT_BATCH]
            inputs = self.encode([texts[place] for place in places]).to(self.model.device)
            chances[places] = self.model(**inputs).logits.float().softmax(-1)[:, 1].cpu()
        return chances.tolist()

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.tokenizer.save_pretrained(folder)


class Opening(NamedTuple):
    frames: list[Image.Image]
    captions: str
    sound: np.ndarray | None


def opening(video: Video, captions: Sequence[Caption]) -> Opening:
    clip = Excerpt(video, "", Timeline(((0, min(SECONDS, video.duration)),)))
    times = [(place + 0.5) * clip.duration / FRAMES for place in range(FRAMES)]
    frames = list(small_frames(video, times, FRAME_SIDE))
    return Opening(frames, clip.narration(captions)[:CAPTION_CHARACTERS], clip.sound)


class QualityStudent(torch.nn.Module):
    """A vision-language model with three regression heads on its last token. Qwen2.5-Omni also gets the sound."""

    def __init__(self, name: str | Path, dtype: torch.dtype = torch.float32) -> None:
        super().__init__()
        config = transformers.AutoConfig.from_pretrained(name)
        config = getattr(config, "thinker_config", config)  # Omni's other half only speaks.
        self.processor = transformers.AutoProcessor.from_pretrained(name)
        self.model = transformers.AutoModelForImageTextToText.from_pretrained(name, config=config, dtype=dtype)
        self.heads = torch.nn.Linear(config.get_text_config().hidden_size, len(DIMENSIONS))
        torch.nn.init.zeros_(self.heads.weight)
        torch.nn.init.constant_(self.heads.bias, 3)
        if Path(name, HEADS).exists():
            self.heads.load_state_dict(load_file(Path(name, HEADS)))
        self._control = re.compile("|".join(map(re.escape, self.processor.tokenizer.get_added_vocab())))
        self._waiting: list[tuple[Opening, Future[list[float]]]] = []
        self._busy = threading.Lock()

    @staticmethod
    def load(folder: Path) -> "QualityStudent":
        with _LOADING:
            return _served(QualityStudent, folder, _changed(folder))

    def encode(self, openings: Sequence[Opening]) -> Any:
        hears, texts, sounds = hasattr(self.processor, "feature_extractor"), [], []
        for frames, captions, sound in openings:
            content = [{"type": "image"} for _ in frames]
            if hears and sound is not None:
                content.append({"type": "audio"})
                sounds.append(sound)
            content.append({"type": "text", "text": self._control.sub(" ", captions)})
            texts.append(self.processor.apply_chat_template([{"role": "user", "content": content}], tokenize=False))
        media = {"images": [item.frames for item in openings]} | ({"audio": sounds} if sounds else {})
        return self.processor(text=texts, padding=True, return_tensors="pt", **media)

    def scores(self, inputs: Any) -> torch.Tensor:
        hidden = self.model.base_model(**inputs, use_cache=False).last_hidden_state  # [videos, tokens, width]
        last = inputs["attention_mask"].cumsum(1).argmax(1)  # Whichever side is padded.
        return self.heads(hidden[torch.arange(len(last)), last].float())

    def forward(self, inputs: Any, labels: torch.Tensor) -> dict[str, torch.Tensor]:
        return {"loss": torch.nn.functional.mse_loss(self.scores(inputs).float(), labels.float())}

    @torch.no_grad()
    def predict(self, openings: Sequence[Opening]) -> list[list[float]]:
        return self.scores(self.encode(openings).to(self.model.device, self.model.dtype)).clamp(1, 5).tolist()

    def score(self, item: Opening) -> list[float]:
        """The videos that arrive on other threads while the model is busy go through it as one batch."""
        self._waiting.append((item, result := Future[list[float]]()))
        with self._busy:
            if batch := [self._waiting.pop(0) for _ in range(len(self._waiting))]:
                try:
                    for (_, future), scores in zip(batch, self.predict([item for item, _ in batch]), strict=True):
                        future.set_result(scores)
                except Exception as error:
                    for _, future in batch:
                        future.set_exception(error)
        return result.result()

    def save(self, folder: Path) -> None:
        self.model.save_pretrained(folder)
        self.processor.save_pretrained(folder)
        save_file(self.heads.state_dict(), folder / HEADS)


def _changed(folder: Path) -> int:
    return max((path.stat().st_mtime_ns for path in folder.glob("*.safetensors")), default=0)


@cache
def _served(kind: Any, folder: Path, changed: int) -> Any:
    # A base model would load too, with an untrained head, and filter at random.
    stage = "metadata" if kind is MetadataStudent else "quality"
    if not (folder / f"{stage}_student.json").exists():
        raise Halt(f"{folder} is not a {stage} student; `megatron-gui distill {stage}` makes one")
    return kind(folder, SERVING_DTYPE).to(DEVICE).eval()
