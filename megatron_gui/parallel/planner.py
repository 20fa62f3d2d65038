"""Choose whatever the user left open of the layout: the quickest, by the cost model, that fits in memory."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace

from data_prep.errors import InputError
from data_prep.shards.pack import Counts
from megatron_gui.model.layout import Layout, check_sizes, stage_splits, tensor_sizes
from megatron_gui.parallel.cost import CostModel
from megatron_gui.parallel.memory import MemoryModel

USABLE_MEMORY = 0.88  # The rest is for the CUDA context, NCCL's buffers and fragmentation.
TP_OVERHEAD = 0.05  # An assumed share of a step for each doubling of the tensor-parallel group.


@dataclass(frozen=True)
class Request:
    """None leaves a choice to the planner."""

    tp: int | None = None
    pp: int | None = None
    dp: int | None = None
    first_stage_layers: int | None = None
    recomputed_blocks: int | None = None
    recomputed_layers: int | None = None


@dataclass(frozen=True)
class Planner:
    cost: CostModel
    memory: MemoryModel
    typical: Counts  # The mean pack.
    batch_packs: int
    rank_bytes: float

    def choose(self, request: Request, ranks: int, ranks_per_node: int) -> Layout:
        """If nothing is expected to fit, the layout that comes closest: the estimate may be too high."""
        layouts = list(self.candidates(request, ranks, ranks_per_node))
        if not layouts:
            given = ", ".join(f"parallel.{k}={v}" for k in ("tp", "pp", "dp") if (v := getattr(request, k)))
            raise InputError(f"{given} cannot use exactly {ranks} ranks: tp x pp x dp must equal the number of ranks")
        fitting = list(filter(self.fits, layouts))
        return min(fitting, key=self.step_flops) if fitting else min(layouts, key=self.peak)

    def candidates(self, request: Request, ranks: int, ranks_per_node: int) -> Iterator[Layout]:
        decoder = self.cost.shape.decoder
        check_sizes(decoder, request.tp, request.pp)
        for tp in [request.tp] if request.tp else [tp for tp in tensor_sizes(decoder) if not ranks_per_node % tp]:
            for pp in [request.pp] if request.pp else range(1, decoder.layers + 1):
                dp, spare = divmod(ranks, tp * pp)
                if not spare and request.dp in (None, dp):
                    yield self._recomputing(self._split(Layout(tp, dp, ()), pp, request), request)

    def micro_batches(self, layout: Layout) -> int:
        return math.ceil(self.batch_packs / layout.dp)

    def peak(self, layout: Layout) -> float:
        return self.memory.peak(layout, self.micro_batches(layout))

    def fits(self, layout: Layout) -> bool:
        return self.peak(layout) <= USABLE_MEMORY * self.rank_bytes

    def step_flops(self, layout: Layout) -> float:
        """A step's length, as the work that one rank could do in it: the first pack crosses every stage."""
        stages = self.cost.stage_flops(self.typical, layout)
        span = sum(stages) + max(stages) * (self.micro_batches(layout) - 1)
        return span / layout.tp * (1 + TP_OVERHEAD * math.log2(layout.tp))

    def _split(self, layout: Layout, pp: int, request: Request) -> Layout:
        layers, first = self.cost.shape.decoder.layers, request.first_stage_layers
        splits = [s for s in stage_splits(layers, pp) if pp == 1 or first in (None, s[0])]
        if not splits:
            raise InputError(f"parallel.first_stage_layers={first} leaves no way to split {layers} layers over {pp}")
        options = (replace(layout, stages=stages) for stages in splits)
        return min(options, key=lambda option: max(self.cost.stage_flops(self.typical, option)))

    def _recomputing(self, layout: Layout, request: Request) -> Layout:
        """As little as fits, the tower first: it frees more memory for the same work."""
        depth, layers = self.cost.shape.tower.depth * self.cost.tuning.tower, max(layout.stages)
        for blocks, again in [*((n, 0) for n in range(depth + 1)), *((depth, n) for n in range(1, layers + 1))]:
            layout = replace(
                layout,
                recomputed_blocks=blocks
                if request.recomputed_blocks is None
                else min(request.recomputed_blocks, depth),
                recomputed_layers=again
                if request.recomputed_layers is None
                else min(request.recomputed_layers, layers),
            )
            if self.fits(layout):
                break
        return layout
