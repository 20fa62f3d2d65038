"""Score every checkpoint of a run, and add the scores to its W&B run."""

from collections.abc import Callable, Sequence
from pathlib import Path

from omegaconf import OmegaConf

from data_prep.errors import InputError
from data_prep.samples.model_folder import settings_folder
from megatron_gui.evaluation.results import Result
from megatron_gui.training.checkpoint import list_checkpoints
from megatron_gui.training.config import Config
from megatron_gui.training.run_folder import locked
from megatron_gui.training.tracking import Tracker
from megatron_gui.training.weights import RunInfo


def checkpoints(run: Path) -> list[Path]:
    RunInfo.read(run)
    if not (found := list_checkpoints(run)):
        raise InputError(f"{run} has no checkpoint yet")
    return list(found.values())


def log_results(model: Path, results: Sequence[Result], warn: Callable[[str], None]) -> None:
    run = settings_folder(model.resolve()).parent
    try:
        with locked(run):  # Not held any longer, or a requeued job would be turned away.
            pass
    except InputError:
        raise InputError(
            f"{run} is training, and W&B takes one writer; the scores are saved, so run this again later"
        ) from None
    config = OmegaConf.to_object(OmegaConf.merge(OmegaConf.structured(Config), OmegaConf.load(run / "config.yaml")))
    assert isinstance(config, Config)
    tracker = Tracker(config, run, RunInfo.read(run).id, warn)
    for result in results:
        name = "_".join([result.benchmark, *(v for k, v in result.options.items() if k in ("protocol", "level"))])
        tracker.log({"step": result.step, "total_tokens": result.tokens, f"eval/{name}": result.summary["accuracy"]})
    tracker.close(failed=False)
