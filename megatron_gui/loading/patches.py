"""Images to the tower's input: patches ordered so that each attention window is one stretch."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from data_prep.samples.conversation import Picture
from megatron_gui.model.attention import AttentionPlan
from megatron_gui.model.batch import TowerInput
from megatron_gui.model.segments import LONG, Backend, Segments
from megatron_gui.model.shape import TowerShape


class Windows(NamedTuple):
    order: np.ndarray  # The raster index of each token, in window order.
    places: np.ndarray  # The inverse: where each token of the raster went.
    lengths: list[int]  # Patches in each window.
    positions: np.ndarray  # [patches, 2]


@lru_cache(maxsize=256)
def windows(rows: int, columns: int, shape: TowerShape) -> Windows:
    """Windows of one size lie together, the ragged ones at the edges last, so that kernels can batch them."""
    row, column = np.divmod(np.arange(rows * columns), columns)
    window = row // shape.window * columns + column // shape.window
    sizes = np.bincount(window)
    order = np.lexsort((window, -sizes[window]))
    corners = np.stack([row[order], column[order]], axis=1) * shape.merge
    within = np.stack(np.divmod(np.arange(shape.patches_per_token), shape.merge), axis=1)
    lengths = np.sort(sizes[sizes > 0])[::-1] * shape.patches_per_token
    return Windows(order, np.argsort(order), lengths.tolist(), (corners[:, None] + within).reshape(-1, 2))


def tower_input(
    pictures: Sequence[Picture], pixels: Sequence[Tensor], padded_tokens: int, shape: TowerShape, backend: Backend
) -> TowerInput:
    """`pictures` are this rank's, largest first."""
    layouts = [windows(picture.rows, picture.columns, shape) for picture in pictures]
    patches = []
    for picture, image, layout in zip(pictures, pixels, layouts, strict=True):
        cells = image.reshape(picture.rows, shape.merge, shape.patch, picture.columns, shape.merge, shape.patch, 3)
        tokens = cells.permute(0, 3, 1, 4, 6, 2, 5).reshape(picture.tokens, -1)
        patches.append(tokens.index_select(0, torch.from_numpy(layout.order).to(image.device)))
    in_windows = [length for layout in layouts for length in layout.lengths]
    in_images = [picture.tokens * shape.patches_per_token for picture in pictures]
    long_images = sum(length >= LONG for length in in_images)
    return TowerInput(
        patches=torch.cat(patches).view(-1, 3 * shape.patch**2),
        positions=torch.from_numpy(np.concatenate([layout.positions for layout in layouts])),
        windows=AttentionPlan(Segments.of(backend, in_windows, in_windows, causal=False)),
        images=AttentionPlan(Segments.of(backend, in_images, in_images, causal=False, regular=long_images)),
        padded_tokens=padded_tokens,
    )
