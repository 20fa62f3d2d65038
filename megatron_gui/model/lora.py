"""LoRA on any linear, split over the tensor-parallel ranks on the side where that linear is split."""

import zlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import torch
from megatron.core import tensor_parallel
from torch import Tensor, nn
from torch.nn import functional

from megatron_gui.model.layers import Linear
from megatron_gui.model.mapping import Piece, Site, Split, pieces
from megatron_gui.model.shape import Shapes
from megatron_gui.model.store import Rectangle, Store
from megatron_gui.model.tuning import Tuning
from megatron_gui.model.vlm import Vlm


class Adapter(nn.Module):
    def __init__(self, piece: Piece, split: Split, tuning: Tuning) -> None:
        super().__init__()
        self.first_row, self.split, self.scale = piece.first_row, split, tuning.lora_alpha / tuning.lora_rank
        self.a = Linear(piece.source.columns, tuning.lora_rank, bias=False)
        self.b = Linear(tuning.lora_rank, piece.source.rows, bias=False)

    def forward(self, x: Tensor, output: Tensor) -> Tensor:
        low, _ = self.a(x[..., : self.a.in_features])
        # The ranks talk where the linear's do, but over `lora_rank` numbers a token.
        if self.split == "rows":
            low = tensor_parallel.gather_from_sequence_parallel_region(low)
        elif self.split == "columns":
            low = tensor_parallel.reduce_scatter_to_sequence_parallel_region(low)
        change, _ = self.b(low * self.scale)
        return output + functional.pad(change, (self.first_row, output.shape[-1] - self.first_row - change.shape[-1]))


def _adapt(module: Any, inputs: tuple[Tensor], result: tuple[Tensor, None]) -> tuple[Tensor, None]:
    output = result[0]
    for adapter in module.adapters:
        output = adapter(inputs[0], output)
    return output, None


def attach_adapters(model: Vlm, sites: list[Site], tuning: Tuning) -> Iterator[Site]:
    """Yields the sites of the new weights."""
    adapted, shapes = set(tuning.adapted(model.shape)), model.shape.tensors()
    for site in (site for site in sites if adapted.intersection(site.names)):
        site.module.adapters = adapters = nn.ModuleList()
        site.module.register_forward_hook(_adapt)
        for name, piece in zip(
            site.names, pieces(site, "weight", shapes, model.tp.rank(), model.tp.size()), strict=True
        ):
            if name in adapted:
                adapters.append(adapter := Adapter(piece, site.split, tuning))
                yield Site(adapter.a, (f"{name}.lora_A",), "columns" if site.split == "columns" else None)
                yield Site(adapter.b, (f"{name}.lora_B",), "rows" if site.split == "rows" else None)


def add_new_adapters(store: Store, adapters: Shapes, seed: int) -> None:
    """PEFT's start: A uniform and B zero. Drawn whole and by name, so it is the same at every layout."""

    def draw(name: str) -> Tensor:
        values = torch.zeros(adapters[name], dtype=torch.float32, device="cpu")
        bound = values.shape[1] ** -0.5
        generator = torch.Generator().manual_seed(zlib.crc32(f"{seed}/{name}".encode()))
        return values.uniform_(-bound, bound, generator=generator) if ".lora_A." in name else values

    for name, shape in adapters.items():
        store.add(name, Rectangle.whole(shape), partial(draw, name))
