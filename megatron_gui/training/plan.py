"""`plan`: what a run would take, from its settings and the shard index alone."""

from typing import Any

import numpy as np

from megatron_gui.model.layout import Layout
from megatron_gui.parallel.cost import peak_flops
from megatron_gui.parallel.pipeline import pipeline_span
from megatron_gui.training.job import Job

GIB = 2**30
SIMULATED_STEPS = 5
SHOWN_LAYOUTS = 4


def idle_share(job: Job, layout: Layout, by_cost: bool = True) -> float:
    """The share of the first steps that ranks spend waiting for each other, by the cost model.

    Without `by_cost`, what it would be if packs were dealt in turn.
    """
    busy = span = 0.0
    for packs in filter(None, map(job.packs, range(1, min(job.steps, SIMULATED_STEPS) + 1))):
        in_turn = [packs[rank :: layout.dp] for rank in range(layout.dp)]
        hands = job.hands(job.corpus, packs, layout.dp) if by_cost else in_turn
        costs = [[job.cost.stage_flops(counts, layout) for counts in job.corpus.counts(hand)] for hand in hands if hand]
        busy += sum(np.sum(hand) for hand in costs)
        span += max(map(pipeline_span, costs)) * layout.dp * layout.pp
    return 1 - busy / span if span else 0.0


def describe(job: Job, mfu: float) -> dict[str, Any]:
    layout, planner, machine = job.layout, job.planner, job.machine
    tokens, micro_batches = job.order.tokens_before(job.total_packs), planner.micro_batches(layout)
    memory = {}
    for stage in range(layout.pp):
        parts = planner.memory.stage(layout, stage, micro_batches)
        memory[f"stage_{stage}"] = {
            name: size / GIB for name, size in [*parts._asdict().items(), ("total", sum(parts))]
        }
    idle = idle_share(job, layout)
    estimates: dict[str, Any] = {
        "memory_gib_per_rank": memory,
        "fits_in_memory": planner.fits(layout),
        "idle_share": idle,
    }
    if peak := peak_flops(machine.name):
        executed = sum(job.cost.stage_flops(planner.typical, layout)) * job.batch_packs
        seconds = executed / (peak * mfu * layout.ranks * (1 - idle))
        estimates |= {"assumed_mfu_while_busy": mfu, "step_seconds": seconds, "days": seconds * job.steps / 86_400}
    others = filter(planner.fits, planner.candidates(job.request, machine.ranks, machine.ranks_per_node))
    estimates["relative_step_time"] = {
        str(other): planner.step_flops(other) / planner.step_flops(layout)
        for other in sorted(others, key=planner.step_flops)[:SHOWN_LAYOUTS]
    }
    return {
        "machine": f"{machine.ranks} x {machine.name}",
        "layout": str(layout),
        "overrides": f"parallel.tp={layout.tp} parallel.pp={layout.pp} parallel.first_stage_layers={layout.stages[0]} "
        f"recompute.tower={layout.recomputed_blocks} recompute.decoder={layout.recomputed_layers}",
        "exact": {
            "steps": job.steps,
            "packs_per_step": job.batch_packs,
            "tokens": tokens,
            "corpus_tokens": job.order.epoch_tokens,
            "epochs": tokens / job.order.epoch_tokens,
        },
        "estimates": estimates,
    }
