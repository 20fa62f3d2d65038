"""A pack to the tensors of one micro-batch."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import torch

from data_prep.records.geometry import Size
from data_prep.records.schema import OBJECTIVES
from data_prep.samples.conversation import Picture
from data_prep.samples.tokens import IMAGE, Span
from data_prep.shards.pack import Pack
from megatron_gui.loading.arrange import GroupRows, arrange
from megatron_gui.loading.decoding import ImageDecoder
from megatron_gui.loading.patches import tower_input, windows
from megatron_gui.model.batch import MicroBatch, TowerInput
from megatron_gui.model.segments import Backend
from megatron_gui.model.shape import ModelShape
from megatron_gui.parallel.cost import deal


class Rows:
    """The pack's tokens in stored order, with each image spread into its own."""

    def __init__(self, features: Mapping[Picture, np.ndarray]) -> None:
        self._features = features
        self.count = 0
        self.values: list[np.ndarray] = []  # A text token's id, or -1 minus the row of an image token's feature.
        self.positions: list[np.ndarray] = []

    def add(self, span: Span, position: int) -> tuple[np.ndarray, int]:
        """The span's rows, and the position after it. An image takes as many positions as its longer side."""
        first, ids = self.count, np.array(span.ids, np.int64)
        images = np.flatnonzero(ids == IMAGE)
        for start, stop, picture in zip([0, *(images + 1)], [*images, len(ids)], [*span.pictures, None], strict=True):
            self._append(ids[start:stop], position + np.arange(stop - start).repeat(3).reshape(-1, 3))
            position += stop - start
            if picture:
                grid = np.indices((1, picture.rows, picture.columns)).reshape(3, -1).T
                self._append(-1 - self._features[picture], position + grid)
                position += max(picture.rows, picture.columns)
        return np.arange(first, self.count), position

    def _append(self, values: np.ndarray, positions: np.ndarray) -> None:
        self.values.append(values)
        self.positions.append(positions)
        self.count += len(values)


@dataclass(frozen=True)
class Collator:
    shape: ModelShape
    backend: Backend
    decoder: ImageDecoder | None  # None on later stages, which need no pixels.
    tp_rank: int = 0
    tp: int = 1
    token_multiple: int = 1

    def __call__(self, pack: Pack) -> MicroBatch:
        tower, features = self._tower(pack)
        rows, groups = Rows(features), []
        supervised, objectives = [np.empty(0, np.int64)], [np.empty(0, np.int64)]
        for group in pack.groups:
            prefix, position = rows.add(group.prefix, 0)
            groups.append(GroupRows(prefix, [rows.add(branch.span, position)[0] for branch in group.branches]))
            for branch, branch_rows in zip(group.branches, groups[-1].branches, strict=True):
                supervised += [branch_rows[0] + np.arange(*reply) for reply in branch.spread_replies()]
                objectives.append(np.full(branch.supervised_tokens, OBJECTIVES.index(branch.objective)))
        # Padding is a sequence of its own. An empty pack is all padding: its rank still has to take part in the step.
        if padding := -rows.count % self.token_multiple if rows.count else 2 * self.token_multiple:
            groups.append(GroupRows(np.empty(0, np.int64), [rows.add(Span((0,) * padding), 0)[0]]))

        order, attention = arrange(groups, self.shape.decoder.heads // self.shape.decoder.kv_heads, self.backend)
        values, targets = np.concatenate(rows.values), np.concatenate(supervised)
        is_text = values >= 0
        sources = np.where(is_text, is_text.cumsum() - 1, is_text.sum() - 1 - values)
        return MicroBatch(
            tower=tower,
            text=torch.from_numpy(values[is_text]),
            sources=torch.from_numpy(sources[order]),
            positions=torch.from_numpy(np.concatenate(rows.positions)[order]),
            attention=attention,
            predicting=torch.from_numpy(np.argsort(order)[targets - 1]),
            targets=torch.from_numpy(values[targets]),
            objectives=torch.from_numpy(np.concatenate(objectives)),
        )

    def _tower(self, pack: Pack) -> tuple[TowerInput | None, dict[Picture, np.ndarray]]:
        """This rank's share of the images, and the rows that every image's tokens will have among all shares."""
        shape, pictures = self.shape.tower, pack.pictures
        shares = [[pictures[i] for i in hand] for hand in deal([picture.tokens for picture in pictures], self.tp)]
        padded = max(1, *(sum(picture.tokens for picture in share) for share in shares))
        features = {}
        for rank, share in enumerate(shares):
            row = rank * padded
            for picture in share:
                features[picture] = row + windows(picture.rows, picture.columns, shape).places
                row += picture.tokens
        if self.decoder is None:
            return None, features
        if own := shares[self.tp_rank]:
            pixels = self.decoder([pack.content[picture.name] for picture in own], [picture.size for picture in own])
        else:  # A blank token that nothing uses: every weight gets a gradient, of zero, and no rank waits for this one.
            unit = shape.patch * shape.merge
            own, pixels = [Picture("blank", Size(unit, unit), unit)], [torch.zeros(unit, unit, 3, dtype=torch.uint8)]
        return tower_input(own, pixels, padded, shape, self.backend), features
