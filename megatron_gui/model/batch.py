"""One pack as the model takes it."""

from dataclasses import dataclass, fields, is_dataclass, replace
from typing import Any, TypeVar

import torch
from torch import Tensor

from megatron_gui.model.attention import AttentionPlan

Tree = TypeVar("Tree")


@dataclass
class TowerInput:
    """This rank's share of the pack's distinct images, in window order."""

    patches: Tensor  # [patches, 3 * patch * patch], uint8
    positions: Tensor  # [patches, 2]: row and column
    windows: AttentionPlan
    images: AttentionPlan
    padded_tokens: int  # The largest share among the tensor-parallel ranks.


@dataclass
class MicroBatch:
    tower: TowerInput | None  # On the first stage.
    text: Tensor  # The ids of the text tokens.
    sources: Tensor  # [tokens]: each token's row among the text's embeddings, followed by all ranks' image features
    positions: Tensor  # [tokens, 3]: time, row and column
    attention: AttentionPlan
    predicting: Tensor  # [supervised]: the rows that predict a supervised token
    targets: Tensor  # [supervised]
    objectives: Tensor  # [supervised]: index into OBJECTIVES


def to_device(value: Tree, device: torch.device) -> Tree:
    """Copy every tensor inside `value` without waiting for the device."""
    moved: Any = value
    if isinstance(value, Tensor) and value.device != device:
        moved = value.pin_memory().to(device, non_blocking=True)
    elif is_dataclass(value) and not isinstance(value, type):
        moved = replace(value, **{f.name: to_device(getattr(value, f.name), device) for f in fields(value)})
    elif type(value) in (list, tuple):
        moved = type(moved)(to_device(item, device) for item in moved)
    return moved
