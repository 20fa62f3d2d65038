"""The vision tower. Each tensor-parallel rank holds all of it and encodes its own share of the images."""

import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.checkpoint import checkpoint

from megatron_gui.model.batch import TowerInput
from megatron_gui.model.fused import normalise_pixels
from megatron_gui.model.layers import GatedMlp, Geometry, Linear, Norm, SelfAttention, rotary_frequencies
from megatron_gui.model.shape import ModelShape, Pixels, TowerShape

EPS = 1e-6  # Fixed in the architecture; no config gives it.


class PatchEmbedding(nn.Module):
    def __init__(self, shape: TowerShape, pixels: Pixels) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.empty(shape.width, 3, shape.frames, shape.patch, shape.patch))
        mean, std = (torch.tensor(x, dtype=torch.float32) for x in (pixels.mean, pixels.std))
        self.scale, self.shift = (x.repeat_interleave(shape.patch**2) for x in (pixels.rescale / std, -mean / std))

    def forward(self, patches: Tensor) -> Tensor:
        pixels = normalise_pixels(patches, self.scale, self.shift, self.weight.dtype)
        # A still image fills every frame of the convolution, so the frames' weights can be added first.
        return functional.linear(pixels, self.weight.sum(2).flatten(1))


class Block(nn.Module):
    def __init__(self, shape: TowerShape) -> None:
        super().__init__()
        width, ffn = shape.width, shape.padded_ffn
        self.norm1 = Norm(width, EPS)
        self.attention = SelfAttention(Linear(width, 3 * width), Linear(width, width), shape.heads, shape.head_size)
        self.norm2 = Norm(width, EPS)
        self.mlp = GatedMlp(Linear(width, 2 * ffn), Linear(ffn, width))

    def forward(self, x: Tensor, geometry: Geometry) -> Tensor:
        x = x + self.attention(self.norm1(x), packed_seq_params=geometry)[0]
        return x + self.mlp(self.norm2(x))[0]


class Tower(nn.Module):
    def __init__(self, model: ModelShape, recomputed_blocks: int) -> None:
        super().__init__()
        self.shape, self.recomputed_blocks = model.tower, recomputed_blocks
        merged = self.shape.width * self.shape.patches_per_token
        self.embedding = PatchEmbedding(self.shape, model.pixels)
        self.blocks = nn.ModuleList(Block(self.shape) for _ in range(self.shape.depth))
        self.norm = Norm(self.shape.width, EPS)
        self.merge = Linear(merged, merged)
        self.out = Linear(merged, model.decoder.width)

    def forward(self, batch: TowerInput) -> Tensor:  # [tokens, decoder width], in window order
        frequencies = rotary_frequencies(self.shape.head_size // 2, self.shape.rope_theta, batch.positions.device)
        angles = (batch.positions.unsqueeze(-1) * frequencies).flatten(1).unsqueeze(1)
        cos, sin = angles.cos(), angles.sin()

        x = self.embedding(batch.patches)
        for number, block in enumerate(self.blocks):
            geometry = Geometry(cos, sin, batch.images if number in self.shape.full_blocks else batch.windows)
            if number < self.recomputed_blocks:
                x = checkpoint(block, x, geometry, use_reentrant=False, preserve_rng_state=False)
            else:
                x = block(x, geometry)
        x, _ = self.merge(self.norm(x).view(-1, self.merge.in_features))
        return self.out(functional.gelu(x))[0]
