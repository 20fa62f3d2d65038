"""The independent answer: Transformers, with its own processor and template, on unpacked samples one by one."""

from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from transformers import AutoProcessor, Qwen2_5_VLForConditionalGeneration

from data_prep.records.jsonl import read_lines
from data_prep.records.schema import Chat, TextPart
from megatron_gui.model.hugging_face import published_name

IGNORED = -100


def read_samples(unpacked: Path) -> list[Chat]:
    return [Chat.model_validate(line.json()) for line in read_lines(unpacked / "samples.jsonl")]


class Encoder:
    def __init__(self, model: Path, unpacked: Path) -> None:
        self.processor, self.unpacked = AutoProcessor.from_pretrained(model), unpacked

    def __call__(self, sample: Chat) -> dict[str, Tensor]:
        """The model's inputs, with `labels` on each assistant turn from after its header to its end-of-turn token."""
        messages = [
            {
                "role": m.role,
                "content": [p.model_dump() if isinstance(p, TextPart) else {"type": "image"} for p in m.parts()],
            }
            for m in sample.messages
        ]
        text = self.processor.apply_chat_template(messages, tokenize=False).removesuffix("\n")
        images = [Image.open(self.unpacked / name) for name in sample.images]
        inputs = dict(self.processor(text=[text], images=images or None, return_tensors="pt"))
        tokenizer, ids = self.processor.tokenizer, inputs["input_ids"][0].tolist()
        header, end = tokenizer.encode("<|im_start|>assistant\n"), tokenizer.convert_tokens_to_ids("<|im_end|>")
        inputs["labels"] = torch.full_like(inputs["input_ids"], IGNORED)
        for start in range(len(header), len(ids)):
            if ids[start - len(header) : start] == header:
                reply = slice(start, ids.index(end, start) + 1)
                inputs["labels"][0, reply] = inputs["input_ids"][0, reply]
        return inputs


def load_model(folder: Path, dtype: torch.dtype = torch.float32, device: str = "cpu") -> Any:
    return Qwen2_5_VLForConditionalGeneration.from_pretrained(folder, dtype=dtype).to(device).train()


def loss_and_gradients(
    model: Any, encode: Encoder, samples: Sequence[Chat], weights: Mapping[str, float], by_objective: bool = True
) -> tuple[dict[str, float], dict[str, Tensor]]:
    """The loss and each objective's mean, as metrics.jsonl names them, and fp32 gradients by published name."""
    encoded = [(sample.objective, encode(sample)) for sample in samples if weights.get(sample.objective, 1)]
    counts = Counter[str]()
    for objective, inputs in encoded:
        counts[objective] += int((inputs["labels"] != IGNORED).sum())
    losses = dict.fromkeys(["loss", *(f"loss_{objective}" for objective in counts)], 0.0)
    trained = {
        published_name(name): parameter for name, parameter in model.named_parameters() if parameter.requires_grad
    }
    gradients = {name: torch.zeros_like(parameter, dtype=torch.float32) for name, parameter in trained.items()}
    for objective, inputs in encoded:
        mean = model(**{name: value.to(model.device) for name, value in inputs.items()}, use_cache=False).loss
        total = mean * int((inputs["labels"] != IGNORED).sum())
        loss = total * weights.get(objective, 1) / (counts[objective] if by_objective else counts.total())
        for name, gradient in zip(
            trained, torch.autograd.grad(loss, list(trained.values()), allow_unused=True), strict=True
        ):
            gradients[name] += 0 if gradient is None else gradient
        losses["loss"] += loss.item()
        losses[f"loss_{objective}"] += total.item() / counts[objective]
    return losses, gradients


def relative_error(found: Tensor, expected: Tensor) -> float:
    found, expected = found.detach().double(), expected.detach().double()
    return float((found - expected).norm() / expected.norm().clamp(min=1e-30))
