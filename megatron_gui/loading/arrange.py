"""The order in which a pack's tokens go through the decoder, and the attention plan for that order.

A prefix and its longest branch are one causal sequence, a trunk. Trunks come first, longest first. Then come the
tails: the other branches, and the few tokens cut from long trunks to give those lengths that recur.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch

from megatron_gui.model.attention import AttentionPlan, Context
from megatron_gui.model.segments import LONG, Backend, Segments

TRUNK_MULTIPLE = 128


class GroupRows(NamedTuple):
    prefix: np.ndarray
    branches: list[np.ndarray]


def arrange(groups: Sequence[GroupRows], group_heads: int, backend: Backend) -> tuple[np.ndarray, AttentionPlan]:
    """The rows in their new order, and their plan. `group_heads` query heads share each key head."""
    trunks: list[np.ndarray] = []
    tails: list[GroupRows] = []  # Stretches that attend to the same earlier rows, and those rows.
    for prefix, branches in groups:
        longest, *others = sorted(branches, key=len, reverse=True)
        trunk = np.concatenate([prefix, longest])
        if len(trunk) >= LONG and (cut := len(trunk) % TRUNK_MULTIPLE):
            tails.append(GroupRows(trunk[:-cut], [trunk[-cut:]]))
            trunk = trunk[:-cut]
        trunks.append(trunk)
        if not len(prefix):
            assert not others, "a group without a prefix is one sample"
        elif others:
            tails.append(GroupRows(prefix, others))
    trunks.sort(key=len, reverse=True)

    stretches = trunks + [branch for tail in tails for branch in tail.branches]
    order, lengths = np.concatenate(stretches), [len(stretch) for stretch in stretches]
    long_trunks = sum(len(trunk) >= LONG for trunk in trunks)
    own = Segments.of(backend, lengths, lengths, causal=True, regular=long_trunks)
    if not tails:
        return order, AttentionPlan(own)
    key_rows = np.argsort(order)[np.concatenate([tail.prefix for tail in tails])]
    queries = [group_heads * sum(map(len, tail.branches)) for tail in tails]
    segments = Segments.of(backend, queries, [len(tail.prefix) for tail in tails], causal=False)
    return order, AttentionPlan(own, Context(sum(map(len, trunks)), torch.from_numpy(key_rows), segments))
