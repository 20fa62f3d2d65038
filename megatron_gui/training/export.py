"""`export`: a checkpoint as a Hugging Face folder, or as a PEFT adapter."""

from pathlib import Path
from typing import Any

from data_prep.errors import InputError
from data_prep.jobs.atomic import new_folder, write_json
from data_prep.records.jsonl import read_json
from data_prep.samples.model_folder import AGENT_FILE
from data_prep.samples.resize import ResizeRule
from megatron_gui.model.hugging_face import copy_settings, loaded_name, write_weights
from megatron_gui.model.store import write_safetensors
from megatron_gui.training.checkpoint import read_state
from megatron_gui.training.weights import RunInfo, Weights, find_checkpoint, open_checkpoint, open_weights


def export(run: Path, out: Path, adapter: bool = False) -> int:
    """`run` is a run or one of its checkpoints. Returns the step that was exported."""
    checkpoint = find_checkpoint(run)
    info, progress = RunInfo.read(checkpoint.parent.parent), read_state(checkpoint).progress
    if adapter and not info.tuning.lora_rank:
        raise InputError(f"{run} was not trained with LoRA, so it has no adapter; export it without --adapter")
    weights = open_checkpoint(checkpoint) if adapter else open_weights(checkpoint)
    with new_folder(out) as folder:
        copy_settings(weights.folder, folder)
        _set_pixel_limits(folder, info.resize)
        write_json(
            folder / AGENT_FILE,
            info.model_dump(include={"dialect", "history"}) | progress.model_dump(include={"step", "tokens"}),
        )
        if adapter:
            _write_adapter(folder, weights, info)
        else:
            write_weights(folder, weights.inventory, weights.read)
    return progress.step


def _set_pixel_limits(folder: Path, rule: ResizeRule) -> None:
    """The model answers in pixels of the resized image, so inference must resize as training did.

    Versions of Transformers and vLLM differ in which spelling of the limits they read, so both are written.
    """
    size = {"shortest_edge": rule.min_pixels, "longest_edge": rule.max_pixels}
    limits: dict[str, Any] = {"min_pixels": rule.min_pixels, "max_pixels": rule.max_pixels, "size": size}
    if (path := folder / "preprocessor_config.json").exists():
        write_json(path, read_json(path) | limits)
    if (path := folder / "processor_config.json").exists() and "image_processor" in (settings := read_json(path)):
        settings["image_processor"] |= limits
        write_json(path, settings)


def _write_adapter(folder: Path, weights: Weights, info: RunInfo) -> None:
    tuning = info.tuning
    tensors = {
        f"base_model.model.{loaded_name(name)}": weights.store.read(name, size)
        for name, size in tuning.adapter_tensors(weights.shape).items()
    }
    write_safetensors(folder / "adapter_model.safetensors", tensors)
    (folder / "config.json").unlink()  # With it, loaders take the folder for a whole model.
    settings = {
        "peft_type": "LORA",
        "task_type": "CAUSAL_LM",
        "base_model_name_or_path": info.base_model,
        "r": tuning.lora_rank,
        "lora_alpha": tuning.lora_alpha,
        "target_modules": [loaded_name(name) for name in tuning.adapted(weights.shape)],
    }
    write_json(folder / "adapter_config.json", settings)
