"""The global order. The packs of step N depend on the seed, the data and N, and never on the ranks."""

from collections.abc import Sequence
from fractions import Fraction
from functools import lru_cache

import numpy as np

from megatron_gui.loading.corpus import PackRef

BATCH_SLACK = 0.1


def round_batch(packs: float) -> int:
    """The nearby count with the most factors of two. It must not depend on the ranks, yet should divide among them."""
    for unit in (2**power for power in range(int(packs).bit_length(), 0, -1)):
        if abs(round(packs / unit) * unit - packs) <= BATCH_SLACK * packs:
            return round(packs / unit) * unit
    return max(1, round(packs))


class Order:
    """An endless stream of packs. Each source goes through its own epochs, shuffled anew, at a steady share."""

    def __init__(self, tokens: Sequence[np.ndarray], weights: Sequence[float] | None, seed: int) -> None:
        """`tokens` has each pack's count; empty packs leave the order. `weights` are the sources' shares of tokens."""
        self._tokens, self._seed = tokens, seed
        self._numbers = [np.flatnonzero(counts).astype(np.uint32) for counts in tokens]
        self._totals = [int(counts.sum(dtype=np.uint64)) for counts in tokens]
        self.epoch_packs, self.epoch_tokens = sum(map(len, self._numbers)), sum(self._totals)
        self._rates = [
            Fraction(str(weight)) * len(numbers) / total
            for weight, numbers, total in zip(weights or self._totals, self._numbers, self._totals, strict=True)
        ]
        self.mean_tokens = float(sum(Fraction(str(weight)) for weight in weights or self._totals) / sum(self._rates))
        self._epoch = lru_cache(maxsize=2 * len(tokens))(self._shuffle)

    def packs(self, start: int, stop: int) -> list[PackRef]:
        refs = []
        for source, (first, last) in enumerate(zip(self._drawn(start), self._drawn(stop), strict=True)):
            for drawn in range(first, last):
                epoch, place = divmod(drawn, len(self._numbers[source]))
                refs.append(PackRef(source, int(self._epoch(source, epoch)[place])))
        return refs

    def tokens_before(self, position: int) -> int:
        total = 0
        for source, drawn in enumerate(self._drawn(position)):
            epoch, place = divmod(drawn, len(self._numbers[source]))
            partial = self._tokens[source][self._epoch(source, epoch)[:place]]
            total += epoch * self._totals[source] + int(partial.sum(dtype=np.uint64))
        return total

    def steps_to(self, tokens: float, batch_packs: int) -> int:
        """The first step by whose end this many tokens have been drawn."""
        steps, stride = max(1, round(tokens / self.mean_tokens / batch_packs)), 1
        while self.tokens_before(steps * batch_packs) < tokens:
            steps, stride = steps + stride, 2 * stride
        while steps > 1 and self.tokens_before((steps - 1) * batch_packs) >= tokens:
            steps -= 1
        return steps

    def _drawn(self, position: int) -> list[int]:
        """How many of the first packs come from each source. No count falls as the position grows."""
        counts = []
        for source, rate in enumerate(self._rates):
            counts.append(int(position * rate / sum(self._rates[source:])))
            position -= counts[-1]
        return counts

    def _shuffle(self, source: int, epoch: int) -> np.ndarray:
        # RandomState, because NumPy promises that its stream will never change, and a resumed run relies on that.
        return np.random.RandomState([self._seed, source, epoch]).permutation(self._numbers[source])
