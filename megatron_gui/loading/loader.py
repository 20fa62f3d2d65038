"""Read, decode and collate this rank's packs a few micro-batches ahead of the model."""

import time
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import NamedTuple

import torch

from data_prep.shards.pack import Counts, Pack
from megatron_gui.loading.collate import Collator
from megatron_gui.loading.corpus import Corpus, PackRef
from megatron_gui.model.batch import MicroBatch, to_device

AHEAD = 3


class Batch(NamedTuple):
    corpus: Corpus
    packs: Sequence[PackRef]  # Of all ranks.
    own: Sequence[PackRef | None]  # None is an empty pack, for a rank that would have nothing.


class Loader(Iterator[MicroBatch]):
    """Yields the micro-batches of `batches`, which the caller must then run in that same order."""

    def __init__(self, collate: Collator, device: torch.device, batches: Iterable[Batch]) -> None:
        self._collate, self._device = collate, device
        self._packs = ((batch.corpus, ref) for batch in batches for ref in batch.own)
        select = (lambda: torch.cuda.set_device(device)) if device.type == "cuda" else None
        self._thread = ThreadPoolExecutor(1, initializer=select)
        self._ahead: deque[Future[tuple[MicroBatch, Counts]]] = deque()
        self._counts: list[Counts] = []
        self._waited = 0.0
        self._fill()

    def __next__(self) -> MicroBatch:
        start = time.perf_counter()
        batch, counts = self._ahead.popleft().result()
        self._waited += time.perf_counter() - start
        self._counts.append(counts)
        self._fill()
        return batch

    def tally(self) -> tuple[Counts, float]:
        """What was handed out, and the seconds spent waiting for it, since the last call."""
        result = Counts(*map(sum, zip(*self._counts, strict=True))), self._waited
        self._counts, self._waited = [], 0.0
        return result

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    def _fill(self) -> None:
        for corpus, ref in islice(self._packs, AHEAD - len(self._ahead)):
            self._ahead.append(self._thread.submit(self._load, corpus, ref))

    def _load(self, corpus: Corpus, ref: PackRef | None) -> tuple[MicroBatch, Counts]:
        pack = Pack() if ref is None else corpus.read(ref)
        return to_device(self._collate(pack), self._device), pack.counts()
