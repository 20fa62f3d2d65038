"""How long Megatron's one-forward-one-backward schedule takes, given each micro-batch's cost on each stage."""

from collections import deque
from collections.abc import Sequence

FORWARD_SHARE = 1 / 3


def pipeline_span(costs: Sequence[Sequence[float]]) -> float:
    """`costs[micro_batch][stage]` covers forward and backward. Communication is taken to be free."""
    count, stages = len(costs), len(costs[0])
    queues = []
    for stage in range(stages):
        ahead = stages - stage - 1  # A stage runs this many forward passes before it starts to alternate.
        passes = [(micro, 0, micro, 1) for micro in range(count)] + [
            (micro + ahead, 1, micro, -1) for micro in range(count)
        ]
        queues.append(deque((micro, way) for *_, micro, way in sorted(passes)))

    clocks, done = [0.0] * stages, dict[tuple[int, int, int], float]()
    while any(queues):
        for stage, queue in enumerate(queues):
            while queue:
                micro, way = queue[0]
                ready = done.get((stage - way, micro, way)) if 0 <= stage - way < stages else 0.0
                if ready is None:
                    break
                share = FORWARD_SHARE if way == 1 else 1 - FORWARD_SHARE
                done[stage, micro, way] = clocks[stage] = max(clocks[stage], ready) + share * costs[micro][stage]
                queue.popleft()
    return max(clocks)
