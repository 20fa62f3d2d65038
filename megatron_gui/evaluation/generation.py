"""Greedy replies from a Hugging Face folder, through Transformers."""

from collections.abc import Sequence
from pathlib import Path

import torch
from PIL import Image
from transformers import AutoProcessor, Qwen2_5_VLForConditionalGeneration

from data_prep.records.geometry import Size
from data_prep.samples.conversation import Conversation, Picture, Turn
from data_prep.samples.dialects import DEFAULT_DIALECT, get_dialect
from data_prep.samples.model_folder import trained_settings
from data_prep.samples.objectives import opening
from data_prep.samples.resize import ResizeRule
from data_prep.samples.tokens import IMAGE, ChatTokenizer


class Generator:
    """Prompts are tokenized as in training, so a question that spells a control token stays text here too."""

    def __init__(self, folder: Path) -> None:
        self.dialect = get_dialect(trained_settings(folder).get("dialect", DEFAULT_DIALECT))
        self._tokenizer, self._rule = ChatTokenizer(folder), ResizeRule.of_processor(folder)
        self._processor = AutoProcessor.from_pretrained(folder).image_processor
        self._model = Qwen2_5_VLForConditionalGeneration.from_pretrained(folder)
        self._model.to("cuda" if torch.cuda.is_available() else "cpu")

    def size(self, screen: Image.Image) -> Size:
        """The size that the pixels in a reply refer to."""
        return self._rule.resized(Size(*screen.size))

    def ask(self, screens: Sequence[Image.Image], questions: Sequence[str], max_tokens: int) -> list[str]:
        tokens = self._tokenizer
        prompts = [torch.tensor(self._prompt(*pair)) for pair in zip(screens, questions, strict=True)]
        ids = torch.nn.utils.rnn.pad_sequence(prompts, True, -1, padding_side="left")
        inputs = self._processor(images=list(screens), return_tensors="pt")
        inputs.update(input_ids=ids.clamp(min=0), attention_mask=(ids >= 0).long())
        inputs.update(mm_token_type_ids=(ids == tokens.image).int())
        output = self._model.generate(
            **inputs.to(self._model.device),
            max_new_tokens=max_tokens,
            do_sample=False,
            repetition_penalty=1.0,  # Qwen's default would push digits away from those already written.
            eos_token_id=tokens.turn_end,
            pad_token_id=tokens.turn_end,
        )
        return [tokens.decode_text(reply[reply != tokens.turn_end].tolist()) for reply in output[:, ids.shape[1] :]]

    def _prompt(self, screen: Image.Image, question: str) -> list[int]:
        picture = Picture("screen", self.size(screen), self._rule.unit)
        turns = [*opening(self.dialect, picture, question), Turn("assistant", ())]
        ids = list(self._tokenizer.encode(Conversation("", "action", turns)).span.ids[:-1])  # Without the end of turn.
        at = ids.index(IMAGE)
        return [*ids[:at], *[self._tokenizer.image] * picture.tokens, *ids[at + 1 :]]
