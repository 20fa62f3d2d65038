"""Greedy replies in batches, through Transformers."""

import tempfile
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any

import torch
from torchvision.transforms.v2.functional import InterpolationMode, pil_to_tensor, resize
from transformers import AutoImageProcessor, AutoModelForImageTextToText, GenerationConfig
from transformers.utils import logging

from data_prep.samples.conversation import Conversation, Turn
from data_prep.samples.model_folder import settings_folder
from data_prep.samples.tokens import IMAGE, ChatTokenizer
from megatron_gui.evaluation.policy import Prompt

BATCH_TOKENS = 65_536  # With padding. Sixteen 4K screenshots would not fit a GPU beside a 7B model.


class Generator:
    """Prompts are tokenized as in training, so a question that spells a control token stays text here too."""

    def __init__(self, model: Path, max_new_tokens: int, batch: int) -> None:
        logging.disable_progress_bar()
        self._batch, self._tokenizer = batch, ChatTokenizer(folder := settings_folder(model))
        self._processor, self._model = AutoImageProcessor.from_pretrained(folder), _load(model)
        end = self._tokenizer.turn_end
        # Not the folder's own settings: Qwen's repetition penalty would push digits away from those already written.
        self._model.generation_config = GenerationConfig(
            max_new_tokens=max_new_tokens, eos_token_id=end, pad_token_id=end
        )

    def complete(self, prompts: Iterable[Prompt]) -> Iterator[str]:
        waiting = iter(prompts)
        while some := [(prompt, self._ids(prompt)) for prompt in islice(waiting, self._batch)]:
            size = max(1, BATCH_TOKENS // max(len(ids) for _, ids in some))
            for start in range(0, len(some), size):
                yield from self._generate(some[start : start + size])

    def _generate(self, batch: list[tuple[Prompt, torch.Tensor]]) -> list[str]:
        tokens = self._tokenizer
        ids = torch.nn.utils.rnn.pad_sequence([ids for _, ids in batch], True, -1, padding_side="left")
        images = [
            resize(pil_to_tensor(image), [picture.size.height, picture.size.width], InterpolationMode.BICUBIC)
            for prompt, _ in batch
            for image, picture in zip(prompt.pixels(), prompt.pictures, strict=True)
        ]
        inputs = self._processor(images=images, do_resize=False, return_tensors="pt")
        inputs.update(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long())
        inputs.update(mm_token_type_ids=(ids == tokens.image).int())
        output = self._model.generate(**inputs.to(self._model.device))
        return [tokens.decode_text(reply[reply != tokens.turn_end].tolist()) for reply in output[:, ids.shape[1] :]]

    def _ids(self, prompt: Prompt) -> torch.Tensor:
        span = self._tokenizer.encode(Conversation("", "action", [*prompt.turns, Turn("assistant", ())])).span
        ids = torch.tensor(span.ids[:-1])  # Without the end of the turn.
        repeats = torch.ones_like(ids)
        repeats[ids == IMAGE] = torch.tensor([picture.tokens for picture in span.pictures])
        return ids.where(ids != IMAGE, self._tokenizer.image).repeat_interleave(repeats)


def _load(model: Path) -> Any:
    if settings_folder(model) != model:  # A run, or one of its checkpoints.
        from megatron_gui.training.export import export

        with tempfile.TemporaryDirectory() as scratch:
            export(model, Path(scratch, "model"))
            return _load(Path(scratch, "model"))
    if torch.cuda.is_available():
        return AutoModelForImageTextToText.from_pretrained(model).to("cuda")
    return AutoModelForImageTextToText.from_pretrained(model, dtype=torch.float32)  # Few CPUs are fast in bf16.
