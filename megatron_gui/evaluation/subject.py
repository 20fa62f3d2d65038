"""The model under test: what it is called, how far it was trained, and what tells it from any other."""

import hashlib
from pathlib import Path
from typing import Any, NamedTuple

from data_prep.jobs.markers import file_state
from data_prep.samples.model_folder import fetch_model, settings_folder, trained_settings
from megatron_gui.evaluation.policy import Setup


class Subject(NamedTuple):
    setup: Setup  # For a run, with one checkpoint in its place: the run may save another meanwhile.
    name: str
    progress: dict[str, int | None]
    results: Path  # Where its scores go, unless the user says.
    identity: dict[str, Any]

    @classmethod
    def of(cls, setup: Setup) -> "Subject":
        folder = fetch_model(setup.model, weights=not setup.server)
        settings, name, results = settings_folder(folder), Path(setup.model).resolve().name, Path("evals")
        progress = {key: trained_settings(settings).get(key) for key in ("step", "tokens")}
        if settings != folder:
            from megatron_gui.training.checkpoint import read_state
            from megatron_gui.training.weights import find_checkpoint

            folder, name, results = find_checkpoint(folder), settings.parent.name, settings.parent / "evals"
            setup, progress = (
                setup._replace(model=str(folder)),
                read_state(folder).progress.model_dump(include={"step", "tokens"}),
            )
        files = [(path.name, file_state(path)) for path in sorted(folder.iterdir()) if path.is_file()]
        identity = setup._asdict() | {
            "model": str(folder),
            "weights": hashlib.sha256(repr(files).encode()).hexdigest()[:16],
        }
        del identity["batch"]
        identity["server"] = bool(setup.server)  # Its address changes from job to job.
        return cls(setup, name, progress, results, identity)

    @property
    def label(self) -> str:
        return f"{self.name}-{step}" if (step := self.progress["step"]) else self.name
