"""Begin a run's folder, or check that the run in it is the one being asked for."""

import secrets
import shutil
from contextlib import AbstractContextManager
from dataclasses import asdict
from pathlib import Path
from typing import Any

from omegaconf import OmegaConf

from data_prep.errors import InputError
from data_prep.jobs.atomic import flush_to_disk, write_json, write_text
from data_prep.jobs.lock import own_folder
from data_prep.samples.model_folder import CHECKPOINTS, RUN_BASE, RUN_FILE, fetch_model
from megatron_gui.model.hugging_face import copy_settings, published_name, write_weights
from megatron_gui.model.shape import HEAD
from megatron_gui.training.checkpoint import list_checkpoints, read_state
from megatron_gui.training.job import Job
from megatron_gui.training.weights import UNTRAINED, RunInfo, Weights, find_checkpoint, open_weights

WEIGHTS = "the weights at model.path"


def locked(run: Path) -> AbstractContextManager[None]:
    return own_folder(run, RUN_FILE, "a training run")


def source_weights(job: Job) -> Weights:
    path = fetch_model(job.config.model.path, weights=True)
    if (path / RUN_FILE).exists():
        progress = read_state(checkpoint := find_checkpoint(path)).progress
        if progress.step < progress.steps:
            raise InputError(
                f"the run {path} has reached step {progress.step} of {progress.steps}. Let it finish, or start from "
                f"where it is with model.path={checkpoint}"
            )
    return open_weights(path)


def prepare(job: Job) -> Path | None:
    """The checkpoint to resume from, if there is one."""
    run = job.run_dir
    for leftover in (run / CHECKPOINTS).glob(".*.partial"):
        shutil.rmtree(leftover)
    checkpoints = list_checkpoints(run)
    if checkpoints:
        _check_same_run(job)
    else:
        _begin(job)
    write_text(run / "config.yaml", OmegaConf.to_yaml(job.config))
    return checkpoints[max(checkpoints)] if checkpoints else None


def _describe(job: Job) -> tuple[dict[str, str], dict[str, str]]:
    """What sets the model and the batches, and what sets only how they are weighed and applied."""
    config = job.config
    fixed = {
        "model.path": config.model.path,
        **_flat("the model's decoder", dict(job.shape.decoder, tied=job.shape.tied)),
        **_flat("the model's tower", dict(job.shape.tower) | dict(job.shape.pixels)),
        "the tokenizer": job.tokenizer.fingerprint,
        "the shards at data.path": [source.manifest.digest for source in job.corpus.sources],
        "data.weights": config.data.weights,
        "the packs in a batch": job.batch_packs,
        "train.seed": config.train.seed,
        "the objectives that are on": sorted(job.corpus.objectives),
        **_flat("model", {"freeze_tower": config.model.freeze_tower, "freeze_decoder": config.model.freeze_decoder}),
        **_flat("lora", asdict(config.lora) if config.lora.rank else {"rank": 0}),
    }
    adjustable: dict[str, Any] = {}
    for section in ("optim", "objectives", "loss"):
        adjustable |= _flat(section, asdict(getattr(config, section)))
    return {key: str(value) for key, value in fixed.items()}, {key: str(value) for key, value in adjustable.items()}


def _flat(section: str, values: dict[str, Any]) -> dict[str, Any]:
    return {f"{section}.{key}": value for key, value in values.items()}


def _begin(job: Job) -> None:
    run, source, (fixed, adjustable) = job.run_dir, source_weights(job), _describe(job)
    fixed[WEIGHTS] = source.fingerprint()
    before = RunInfo.read(run) if (run / RUN_FILE).exists() else None
    same = before and (before.fixed, before.adjustable) == (fixed, adjustable)

    # The run keeps all of the model that checkpoints will not hold, so that it never needs the source again.
    shutil.rmtree(run / RUN_BASE, ignore_errors=True)
    copy_settings(source.folder, run / RUN_BASE)
    trained = {*job.tuning.trained_tensors(job.shape), *[f"{HEAD}.weight"] * job.shape.tied}
    if untrained := {key: info for key, info in source.inventory.items() if published_name(key) not in trained}:
        write_weights(run / RUN_BASE / UNTRAINED, untrained, source.read)
    for path in (run / RUN_BASE).rglob("*"):
        flush_to_disk(path)
    info = RunInfo(
        id=before.id if before and same else secrets.token_hex(8),
        base_model=str(path.resolve()) if (path := Path(job.config.model.path)).is_dir() else job.config.model.path,
        dialect=job.corpus.manifest.dialect,
        history=job.corpus.manifest.history,
        resize=job.corpus.manifest.resize,
        tuning=job.tuning,
        inventory=source.inventory,
        fixed=fixed,
        adjustable=adjustable,
    )
    write_json(run / RUN_FILE, info.model_dump(mode="json"))


def _check_same_run(job: Job) -> None:
    info, (fixed, adjustable) = RunInfo.read(job.run_dir), _describe(job)
    if job.folder != job.run_dir / RUN_BASE:  # The source is still here: it may have moved, but not changed.
        del fixed["model.path"]
        fixed[WEIGHTS] = open_weights(fetch_model(job.config.model.path, weights=True)).fingerprint()
    last = find_checkpoint(job.run_dir)
    if changes := _changes(info.fixed, fixed):
        raise InputError(
            f"{job.run_dir} holds another run: {changes}. Restore that to resume it, or choose a new run.dir; "
            f"model.path={last} starts the new run from this one's weights"
        )
    if changes := _changes(info.adjustable, adjustable):
        if not job.config.run.allow_changes:
            raise InputError(
                f"{job.run_dir} was started with other settings: {changes}. Choose a new run.dir for a new run, "
                "or add run.allow_changes=true to go on with these"
            )
        write_json(job.run_dir / RUN_FILE, info.model_copy(update={"adjustable": adjustable}).model_dump(mode="json"))


def _changes(before: dict[str, str], now: dict[str, str]) -> str:
    changed = (key for key in before if now.get(key, before[key]) != before[key])
    return "; ".join(f"{key} was {before[key]} and is now {now[key]}" for key in changed)
