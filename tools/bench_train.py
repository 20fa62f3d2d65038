"""This trainer beside Transformers: the same samples, model, precision and cores, alternating in one run.

    python tools/bench_train.py [--seed N] [--precision fp32] [--workloads a b c]

On a GPU the model has the 7B's widths with 4 layers and 4 tower blocks; on the CPU it is the bench preset. A step is
the whole workload, with loading and the optimizer. Each side runs in a fresh process each round, and takes one step
to warm up before each workload. docs/performance.md has the results.
"""

import argparse
import json
import multiprocessing
import statistics
import sys
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

sys.path.insert(0, str(Path(__file__).parent.parent))

import torch

from data_prep.records.geometry import Size
from data_prep.records.schema import Chat, Message, Record
from data_prep.shards.build import build_shards
from data_prep.shards.unpack import unpack
from tools.peak_memory import peak_memory
from tools.workloads import Workload

ON_GPU = torch.cuda.is_available()
Rows = dict[str, list[dict[str, Any]]]  # The steps of each workload.


@dataclass(frozen=True)
class Case:
    title: str
    record: Callable[[Workload], Record]
    records: int  # For each unit of --scale.
    only_trajectories: bool = False
    as_conversations: bool = False


CASES = {
    "a": Case("ten-step trajectories, three objectives", lambda work: work.trajectory(10), 1),
    "b": Case("grounding, eight elements a screenshot", lambda work: work.screen(8), 4),
    "c": Case("trajectories alone", lambda work: work.trajectory(10), 1, only_trajectories=True),
    "a65": Case("(a) with 65% of steps grounded", lambda work: work.trajectory(10, grounded=0.65), 1),
    "bturns": Case(
        "(b), the peer on one conversation a screenshot", lambda work: work.screen(8), 4, as_conversations=True
    ),
}


def conversations(samples: list[Chat]) -> Iterator[Chat]:
    """The usual way to avoid repeating a screenshot. It is another objective: each answer sees the earlier ones."""
    by_image = defaultdict(list)
    for sample in samples:
        by_image[sample.images[0]].append(sample)
    for first, *others in by_image.values():
        later = [m for sample in others for m in sample.messages[1:]]
        turns = [Message(role=m.role, content=str(m.content).removeprefix("<image>")) for m in later]
        yield first.model_copy(update={"messages": first.messages + turns})


def run_ours(folder: Path, options: argparse.Namespace, compiled: bool) -> Rows:
    from tools.harness import make_job, one_rank, run_steps

    jobs = {}
    for name in options.workloads:
        settings = [f"train.steps={1 + options.steps}", f"train.precision={options.precision}", "optim.lr=0"]
        settings += [f"kernels.compile={compiled}", "recompute.tower=0", "recompute.decoder=0"]
        settings += ["objectives.ground=0", "objectives.action=0"] * CASES[name].only_trajectories
        packs = make_job(folder / "model", folder / name / "shards", *settings).order.epoch_packs
        jobs[name] = make_job(folder / "model", folder / name / "shards", *settings, f"train.global_batch={packs}")
    with one_rank(jobs[options.workloads[0]]) as trainer:
        return {name: run_steps(trainer, job) for name, job in jobs.items()}


def run_peer(folder: Path, options: argparse.Namespace, compiled: bool) -> Rows:
    from megatron_gui.parallel.cpu import keep_freed_memory
    from tools.peer import Peer
    from tools.reference import read_samples

    if ON_GPU:  # The loader's threads and workers take the cores.
        torch.set_num_threads(1)
    else:
        keep_freed_memory()
    peer, rows = (
        Peer(folder / "model", {"bf16": torch.bfloat16, "fp32": torch.float32}[options.precision], compiled),
        {},
    )
    for name in options.workloads:
        unpacked, case = folder / name / "unpacked", CASES[name]
        samples = [s for s in read_samples(unpacked) if s.objective == "traj" or not case.only_trajectories]
        samples = list(conversations(samples)) if case.as_conversations else samples
        rows[name] = list(peer.steps(unpacked, samples, options.seq_len, 1 + options.steps))
    return rows


def measured(side: Callable[..., Rows], folder: Path, options: argparse.Namespace, compiled: bool) -> tuple[Rows, int]:
    if not (ON_GPU or options.memory):
        return side(folder, options, compiled), 0
    with peak_memory() as peak:
        rows = side(folder, options, compiled)
    return rows, peak.bytes


def prepare(folder: Path, options: argparse.Namespace) -> None:
    from megatron_gui.model.presets import init_model
    from tools.published import SLICE_OF_7B

    init_model(folder / "model", SLICE_OF_7B if ON_GPU else "bench", options.seed, "cuda" if ON_GPU else "cpu")
    sizes = [Size(*map(int, size.split("x"))) for size in options.sizes]
    for name in options.workloads:
        work, case = Workload(folder / name, options.seed, sizes), CASES[name]
        records = work.write(case.record(work) for _ in range(case.records * options.scale))
        build_shards([records], folder / name / "shards", str(folder / "model"), options.seq_len)
        unpack(folder / name / "shards", folder / name / "unpacked")


def in_fresh_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()


def assert_same_answer(name: str, ours: dict[str, float], theirs: dict[str, float], precision: str) -> None:
    for key, tolerance in (("loss", 2e-3), ("grad_norm", 3e-2)):
        gap = abs(ours[key] / theirs[key] - 1)
        if not gap <= (tolerance if precision == "bf16" else 1e-3):
            sys.exit(f"workload {name}: our {key} is {ours[key]} and the peer's is {theirs[key]}")


def summarise(name: str, timed: dict[str, Rows]) -> dict[str, Any]:
    """Each side at its faster setting, by the median step."""
    samples = next(iter(timed.values()))[name][0]["samples"]
    rates = {side: samples / statistics.median(r["step_seconds"] for r in rows[name]) for side, rows in timed.items()}
    ours, peer = (
        max((side for side in rates if side.startswith(who)), key=rates.__getitem__) for who in ("ours", "peer")
    )
    rows = timed[ours][name]
    return {
        "workload": CASES[name].title,
        "ratio": round(rates[ours] / rates[peer], 2),
        "samples_per_second": {side: round(rate, 3) for side, rate in rates.items()},
        "tokens_per_computed_token": round(rows[0]["tokens"] / rows[0]["computed_tokens"], 2),
        "mfu": rows[0]["mfu"] and round(statistics.median(row["mfu"] for row in rows), 3),
        "data_wait": round(sum(r["data_wait_seconds"] for r in rows) / sum(r["step_seconds"] for r in rows), 4),
    }


def main(folder: Path, options: argparse.Namespace) -> None:
    in_fresh_process(prepare, folder, options)
    timed: dict[str, Rows] = defaultdict(lambda: defaultdict(list))
    first: Rows = {}
    for side in sorted(options.sides) * options.rounds:
        run = run_ours if side.startswith("ours") else run_peer
        steps, peak = in_fresh_process(measured, run, folder, options, side.endswith("compiled"))
        first = first or steps
        for name, rows in steps.items():
            if not CASES[name].as_conversations:
                assert_same_answer(name, first[name][0], rows[0], options.precision)
            timed[side][name] += rows[1:]
        seconds = {name: [round(row["step_seconds"], 2) for row in rows] for name, rows in steps.items()}
        print(f"{side}: steps of {seconds} s" + (f", peak {peak / 2**30:.2f} GiB" if peak else ""), flush=True)
    if not options.memory:
        for name in options.workloads:
            print(json.dumps(summarise(name, timed)))


if __name__ == "__main__":
    sides = ["ours-compiled", "ours-eager", "peer-compiled", "peer-eager"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--workloads", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--sides", nargs="+", choices=sides, default=sides, help="at least one of each")
    parser.add_argument("--precision", choices=["bf16", "fp32"], default="bf16")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--sizes", nargs="+", default=["1920x1080", "1920x1080", "1280x720"], help="of screenshots")
    parser.add_argument("--seq-len", type=int, default=16_384)
    parser.add_argument("--scale", type=int, default=4 if ON_GPU else 1, help="trajectories in a workload")
    parser.add_argument("--steps", type=int, default=2, help="timed in each round")
    parser.add_argument("--rounds", type=int, default=2)
    parser.add_argument("--memory", action="store_true", help="on the CPU, measure peak memory instead of time")
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), parser.parse_args())
