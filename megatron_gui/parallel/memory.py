"""An estimate of the peak tensor memory of a rank, by part, in bytes."""

import math
from collections import Counter
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from data_prep.shards.pack import Counts
from megatron_gui.model.layout import Layout
from megatron_gui.model.shape import EMBEDDING, HEAD, HEAD_CHUNK, ModelShape, Shapes
from megatron_gui.model.tuning import Tuning, in_tower


class Memory(NamedTuple):
    weights: float
    gradients: float
    optimizer: float
    tower_activations: float
    decoder_activations: float
    working_space: float


@dataclass(frozen=True)
class MemoryModel:
    shape: ModelShape
    tuning: Tuning
    value_bytes: int  # 2 in bf16, 4 in fp32.
    heaviest: Counts  # The largest of each count over all packs.

    def peak(self, layout: Layout, micro_batches: int) -> float:
        return max(sum(self.stage(layout, stage, micro_batches)) for stage in range(layout.pp))

    def stage(self, layout: Layout, stage: int, micro_batches: int) -> Memory:
        tower, decoder, size = self.shape.tower, self.shape.decoder, self.value_bytes
        first, last, layers = stage == 0, stage == layout.pp - 1, layout.stages[stage]
        held, trained = (self._on_stage(parts, layout, stage) for parts in self._parameters)
        in_flight = min(layout.pp - stage, micro_batches)

        tokens = self.heaviest.computed_tokens / layout.tp
        layer = tokens * size * (6 * decoder.width + 2 * decoder.kv_width + 3 * decoder.ffn)
        again = min(layers, layout.recomputed_layers)
        decoder_kept = (layers - again) * layer + (again + 1) * tokens * size * decoder.width
        working = layer * bool(again) + tokens * size * (3 * decoder.ffn + layout.tp * decoder.width)

        tower_kept = 0.0
        if first:
            # Whole images are dealt to the tensor-parallel ranks, so one may get up to an image more than its share.
            image = self.heaviest.image_pairs / max(1, self.heaviest.image_tokens)
            share = self.heaviest.image_tokens / layout.tp + image * (1 - 1 / layout.tp)
            patches = min(share, self.heaviest.image_tokens) * tower.patches_per_token
            block = patches * size * (8 * tower.width + 3 * tower.padded_ffn)
            kept_blocks = (tower.depth - layout.recomputed_blocks) * block
            inputs = patches * size * ((layout.recomputed_blocks + 4) * tower.width + 3 * tower.patch**2)
            tower_kept = kept_blocks + inputs if self.tuning.tower else 0.0
            # The tower's backward runs after the decoder's has freed its activations.
            working = max(working, block + patches * size * 3 * tower.padded_ffn - decoder_kept)
        if last:
            vocab, rows = decoder.vocab / layout.tp, self.heaviest.supervised_tokens
            weight_grad = vocab * decoder.width * (size + 4 * (rows > HEAD_CHUNK))
            working = max(working, weight_grad + min(rows, HEAD_CHUNK) * vocab * (size + 8))

        moments_and_master = 8 if size == 4 else 12
        state = (held * size, trained * 4, trained * moments_and_master / layout.dp)
        return Memory(*state, tower_kept * in_flight, decoder_kept * in_flight, working)

    @cached_property
    def _parameters(self) -> tuple[Counter[str], Counter[str]]:
        held = self.shape.tensors() | self.tuning.adapter_tensors(self.shape)
        return _by_part(held), _by_part(self.tuning.trained_tensors(self.shape))

    def _on_stage(self, parts: Counter[str], layout: Layout, stage: int) -> float:
        split = parts["layers"] * layout.stages[stage] / self.shape.decoder.layers
        split += parts[EMBEDDING] * (stage == 0 or (self.shape.tied and stage == layout.pp - 1))
        split += parts[HEAD] * (stage == layout.pp - 1)
        return split / layout.tp + parts["tower"] * (stage == 0)


def _by_part(tensors: Shapes) -> Counter[str]:
    parts = Counter[str]()
    for name, shape in tensors.items():
        module = name.removesuffix(".weight")
        parts["tower" if in_tower(name) else module if module in (EMBEDDING, HEAD) else "layers"] += math.prod(shape)
    return parts
