"""The floating-point work of a pack: for MFU, for dealing packs to ranks and for splitting the pipeline.

A multiply-add is two operations. Attention counts the query and key pairs that its mask allows, at two matrix
products forward and four backward. Padding and recomputation are not useful work, and are not counted.
"""

import heapq
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from data_prep.shards.pack import Counts
from megatron_gui.model.layout import Layout
from megatron_gui.model.shape import ModelShape
from megatron_gui.model.tuning import Tuning

# Dense bf16 peaks. The doubled figures on data sheets need sparse weights. The first match counts.
PEAK_FLOPS = {"H100 PCIe": 756e12, "H100 NVL": 835e12, "H200 NVL": 835e12, "H100": 989e12, "H800": 989e12}
PEAK_FLOPS |= {"H200": 989e12, "A100": 312e12, "A800": 312e12}


def peak_flops(device_name: str) -> float | None:
    return next((peak for name, peak in PEAK_FLOPS.items() if name in device_name), None)


class Work(NamedTuple):
    tower: float
    layer: float  # One decoder layer.
    head: float


@dataclass(frozen=True)
class CostModel:
    shape: ModelShape
    tuning: Tuning

    def work(self, counts: Counts, backward: bool = True) -> Work:
        tower, decoder, tuning = self.shape.tower, self.shape.decoder, self.tuning
        patches, merged = counts.image_tokens * tower.patches_per_token, tower.width * tower.patches_per_token
        full = sum(block < tower.depth for block in tower.full_blocks)
        pairs = full * counts.image_pairs * tower.patches_per_token**2
        pairs += (tower.depth - full) * patches * tower.window**2 * tower.patches_per_token  # As if none were ragged.
        tower_linear = 2 * patches * tower.depth * tower.width * (4 * tower.width + 3 * tower.ffn)
        tower_linear += 2 * counts.image_tokens * merged * (merged + decoder.width)
        embedding = 2 * patches * 3 * tower.patch**2 * tower.width
        layer_linear = (
            2 * counts.computed_tokens * decoder.width * (2 * (decoder.width + decoder.kv_width) + 3 * decoder.ffn)
        )

        # A linear takes one pass forward, one for its input's gradient and one for its weight's, where each is needed.
        tower_back = backward and tuning.tower
        tower_weights, weights = (backward and part and not tuning.lora_rank for part in (tuning.tower, tuning.decoder))
        return Work(
            tower=tower_linear * (1 + tower_back + tower_weights)
            + embedding * (1 + tower_weights)
            + 4 * pairs * tower.width * (1 + 2 * tower_back),
            layer=layer_linear * (1 + backward + weights)
            + 4 * counts.attention_pairs * decoder.width * (1 + 2 * backward),
            head=2 * counts.supervised_tokens * decoder.width * decoder.vocab * (1 + backward + weights),
        )

    def flops(self, counts: Counts) -> float:
        work = self.work(counts)
        return work.tower + work.layer * self.shape.decoder.layers + work.head

    def stage_flops(self, counts: Counts, layout: Layout) -> list[float]:
        """What each stage executes, recomputation included."""
        work, again = self.work(counts), self.work(counts, backward=False)
        stages = [n * work.layer + min(n, layout.recomputed_layers) * again.layer for n in layout.stages]
        stages[0] += work.tower + again.tower * layout.recomputed_blocks / self.shape.tower.depth
        stages[-1] += work.head
        return stages


def deal(costs: Sequence[float], hands: int) -> list[list[int]]:
    """Give the costliest item left to the least loaded hand. Each hand lists its items costliest first."""
    dealt: list[list[int]] = [[] for _ in range(hands)]
    loads = [(0.0, hand) for hand in range(hands)]
    for item in sorted(range(len(costs)), key=lambda item: -costs[item]):
        load, hand = loads[0]
        heapq.heapreplace(loads, (load + costs[item], hand))
        dealt[hand].append(item)
    return dealt
