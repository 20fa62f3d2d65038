"""The commands that work on models."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from megatron_gui.cli.options import AsJson, Out, show
from megatron_gui.parallel import stopping

Overrides = Annotated[list[str] | None, Argument(help="Hydra overrides, such as train.steps=100.", show_default=False)]


def demo(out: Out) -> None:
    """Pack bundled screenshots, train a tiny model on two ranks, export it and score it."""
    from megatron_gui.demo.run import run_demo

    run_demo(out, print)


def init(
    folder: Path,
    preset: Annotated[str, Option(help="tiny, small or bench.")] = "tiny",
    seed: int = 0,
) -> None:
    """Write a small Hugging Face model with random weights, a tokenizer and a processor."""
    from megatron_gui.model.presets import init_model

    init_model(folder, preset, seed)
    print(f"wrote the {preset} preset to {folder}")


def plan(
    overrides: Overrides = None,
    gpus: Annotated[int | None, Option(min=1, help="Plan for this many H100s.", show_default="this machine")] = None,
    gpus_per_node: Annotated[int, Option(min=1)] = 8,
    gpu_gib: Annotated[float | None, Option(min=1, help="Each GPU's memory.", show_default="an 80 GB H100's")] = None,
    mfu: Annotated[float, Option(min=0.01, max=1, help="The share of the peak that busy GPUs reach.")] = 0.5,
    as_json: AsJson = False,
) -> None:
    """Estimate the layout, memory and time of a run, without running it."""
    from megatron_gui.training.config import load_config
    from megatron_gui.training.job import H100_BYTES, Job, Machine
    from megatron_gui.training.plan import describe

    config = load_config(["run.dir=unused", *(overrides or [])])
    cluster = gpus and Machine(
        "cuda", "H100", gpus, min(gpus, gpus_per_node), gpu_gib * 2**30 if gpu_gib else H100_BYTES
    )
    show(describe(Job(config, cluster or Machine.at_hand(config, None)), mfu), as_json)


def train(overrides: Overrides = None) -> None:
    """Train, or resume. Needs model.path, data.path, run.dir and a length; docs/training.md lists the rest."""
    stopping.listen()  # Before the slow imports: an early time-limit warning must not kill the rank.
    from megatron_gui.training.config import load_config

    config = load_config(overrides or [])
    from megatron_gui.training.loop import train

    stopping.leave(0 if train(config) else stopping.STOPPED)


def export(
    run: Annotated[Path, Argument(help="A run, for its last checkpoint, or one checkpoint.")],
    out: Out,
    adapter: Annotated[bool, Option("--adapter", help="Write a LoRA run as a PEFT adapter, not merged.")] = False,
) -> None:
    """Write a checkpoint as a Hugging Face folder."""
    from megatron_gui.training.export import export

    print(f"wrote step {export(run, out, adapter)} to {out}")
