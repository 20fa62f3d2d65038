"""Check the trainer on one GPU: bf16 loss and gradients against Transformers, speed, and a resumed run.

    python tools/gpu_check.py

It needs an 80 GB GPU and about 10 GB of temporary disk, and downloads nothing. The model has the 7B's widths and
random weights. With --small it uses the tiny preset, and also runs without a GPU.
"""

import argparse
import gc
import json
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parent.parent))

import torch
from torch import Tensor

from data_prep.records.geometry import Size
from data_prep.shards.build import build_shards
from data_prep.shards.unpack import unpack
from megatron_gui.model.presets import PRESETS, init_model
from megatron_gui.training import loop
from megatron_gui.training.config import load_config
from megatron_gui.training.export import export
from megatron_gui.training.job import Job
from megatron_gui.training.metrics import Row
from megatron_gui.training.trainer import Trainer
from tools import reference
from tools.harness import make_job, one_rank, run_steps
from tools.published import SLICE_OF_7B
from tools.workloads import Workload

DEVICE = "cuda" if torch.cuda.is_available() else "cpu"
SCREENS = [Size(1920, 1080), Size(1920, 1080), Size(1280, 720), Size(1366, 768)]
# With these, a step leaves the weights alone and puts its gradient in Adam's first moment.
GRADIENT_ONLY = ("optim.lr=0", "optim.beta1=0", "optim.clip=0", "train.precision=bf16")
Answer = tuple[float, dict[str, Tensor]]


def transformers_answer(model: Path, unpacked: Path, dtype: torch.dtype) -> Answer:
    network, encode = reference.load_model(model, dtype, DEVICE), reference.Encoder(model, unpacked)
    network.gradient_checkpointing_enable({"use_reentrant": False})  # fp32 attention keeps whole score matrices.
    losses, gradients = reference.loss_and_gradients(network, encode, reference.read_samples(unpacked), {})
    return losses["loss"], gradients


def errors(found: Answer, exact: Answer) -> dict[str, float]:
    gradients = ((name, found[1][name].view(value.shape), value.to(DEVICE)) for name, value in exact[1].items())
    return {"loss": abs(found[0] / exact[0] - 1)} | {name: reference.relative_error(a, b) for name, a, b in gradients}


def check_parity(trainer: Trainer, exact: Answer, theirs: dict[str, float]) -> bool:
    """Ours may be no further from Transformers in fp32 than twice what Transformers' own bf16 is, tensor by tensor."""
    (row,) = run_steps(trainer, trainer.job)
    ours = errors((row["loss"], {patch.name: patch.values for patch in trainer.optimizer.state("exp_avg")}), exact)
    print(f"relative error against Transformers in fp32, on {row['samples']} samples and {len(ours) - 1} gradients:")
    for side, found in (("ours, bf16", ours), ("Transformers, bf16", theirs)):
        ranked = sorted(error for name, error in found.items() if name != "loss")
        median, worst = ranked[len(ranked) // 2], ranked[-1]
        print(f"  {side:<20} loss {found['loss']:.1e}, gradients: median {median:.1e}, worst {worst:.1e}")
    failures = [name for name, error in ours.items() if not error <= max(2 * theirs[name], 1e-3)]
    for name in failures:
        print(f"  FAILED {name}: {ours[name]:.1e} against {theirs[name]:.1e}")
    return not failures


def print_speed(label: str, rows: Sequence[Row]) -> None:
    seconds = sum(row["step_seconds"] for row in rows)
    tokens, computed, wait = (
        sum(row[k] for row in rows) / seconds for k in ("tokens", "computed_tokens", "data_wait_seconds")
    )
    mfu = f"{sum(row['mfu'] * row['step_seconds'] for row in rows) / seconds:.1%}" if rows[0]["mfu"] else "unknown"
    print(f"  {label:<13} {tokens:,.0f} tokens/s, {computed:,.0f} computed tokens/s, MFU {mfu}, data wait {wait:.2%}")


def measure_speed(trainer: Trainer, job: Job) -> None:
    """The first epoch also prepares cuDNN for every new length, which a long run does once."""
    if DEVICE == "cuda":
        torch.cuda.reset_peak_memory_stats()
    rows, typical = run_steps(trainer, job), job.corpus.typical()
    print(f"{job.steps} steps of {job.batch_packs} packs of up to {job.corpus.manifest.seq_len:,} tokens:")
    print_speed("first epoch", rows[: -(-len(rows) // 2)])
    print_speed("second epoch", rows[-(-len(rows) // 2) :])
    print(
        f"  peak memory {rows[-1]['peak_memory_gib']:.1f} GiB, planned {job.planner.peak(job.layout) / 2**30:.1f} GiB"
    )
    print(f"  the head is {job.cost.work(typical).head / job.cost.flops(typical):.1%} of the counted work")
    print(
        "  MFU = useful matrix and attention operations / (seconds x the dense bf16 peak; H100 SXM: 989e12)", flush=True
    )


def check_resume(records: Path, folder: Path) -> bool:
    """Through the user's own path, with LoRA and recomputation too: save, resume, export."""
    init_model(folder / "model", "tiny")
    build_shards([records], folder / "shards", str(folder / "model"), 4096)
    shared = [
        f"model.path={folder / 'model'}",
        f"data.path={folder / 'shards'}",
        "parallel.dp=1",
        "wandb.mode=disabled",
    ]
    shared += [
        "kernels.compile=false",
        "optim.lr=1e-3",
        "optim.schedule=constant",
        "recompute.tower=1",
        "recompute.decoder=1",
    ]
    losses = {}
    for name, lengths, more in (("whole", [4], []), ("resumed", [2, 4], []), ("lora", [4], ["lora.rank=4"])):
        for steps in lengths:
            loop.train(load_config([*shared, *more, f"run.dir={folder / name}", f"train.steps={steps}"]))
        export(folder / name, folder / f"{name}-exported")
        losses[name] = [json.loads(line)["loss"] for line in (folder / name / "metrics.jsonl").read_text().splitlines()]
    gap = max(abs(a / b - 1) for a, b in zip(losses["resumed"], losses["whole"], strict=True))
    print(f"a resumed run's losses are within {gap:.1e} of an unbroken run's")
    return gap < 2e-3 and all(run[-1] < run[0] for run in losses.values())


def main(small: bool, folder: Path) -> bool:
    model, seq_len = folder / "model", 2048 if small else 16_384
    init_model(model, PRESETS["tiny"] if small else SLICE_OF_7B, device=DEVICE)
    few, many = Workload(folder / "few", 1, SCREENS[2:]), Workload(folder / "many", 2, SCREENS)
    few_records = few.write([few.trajectory(3), few.screen(4), few.trajectory(1)])
    many_records = many.write(many.trajectory(many.random.randint(5, 14)) for _ in range(1 if small else 12))
    for name, records in (("parity", few_records), ("speed", many_records)):
        build_shards([records], folder / name, str(model), seq_len)

    unpack(folder / "parity", folder / "unpacked")
    loss, gradients = transformers_answer(model, folder / "unpacked", torch.float32)
    exact = loss, {name: gradients.pop(name).cpu() for name in list(gradients)}
    theirs = errors(transformers_answer(model, folder / "unpacked", torch.bfloat16), exact)
    gc.collect()
    torch.cuda.empty_cache()

    with one_rank(make_job(model, folder / "parity", *GRADIENT_ONLY)) as trainer:
        passed = check_parity(trainer, exact, theirs)
        length = ("train.steps=null", "train.epochs=2", "train.precision=bf16")
        measure_speed(trainer, make_job(model, folder / "speed", *length))
    return check_resume(few_records, folder / "resume") and passed


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--small", action="store_true")
    arguments, start = parser.parse_args(), time.monotonic()
    if DEVICE != "cuda" and not arguments.small:
        sys.exit("no GPU found; --small tries the same checks on the CPU")
    with tempfile.TemporaryDirectory() as scratch:
        ok = main(arguments.small, Path(scratch))
    print(f"{'PASSED' if ok else 'FAILED'} in {time.monotonic() - start:.0f} s")
    sys.exit(not ok)
