"""`distill`: train a student on the teacher's labels, and measure how well they agree on held-out ones."""

import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

import numpy as np
import torch
import transformers
from pydantic import BaseModel

from data_prep.errors import InputError, reason
from data_prep.jobs.atomic import new_folder, write_json
from data_prep.mining.annotators.base import digest
from data_prep.mining.filters.labels import MetadataLabel, QualityLabel, labels_file
from data_prep.mining.filters.quality import DIMENSIONS, STUDENT_MINIMUM, TEACHER_MINIMUM
from data_prep.mining.filters.students import DEVICE, MetadataStudent, Opening, QualityStudent, opening
from data_prep.mining.sources.captions import read_captions
from data_prep.records.jsonl import read_lines
from data_prep.video.reader import Video

Label = TypeVar("Label", MetadataLabel, QualityLabel)
PAPER_STUDENTS = {"metadata": "Qwen/Qwen2.5-7B", "quality": "Qwen/Qwen2.5-Omni-7B"}


class Recipe(NamedTuple):
    """The defaults are the paper's, but for the batch, which it does not give."""

    epochs: float = 3
    lr: float = 2e-5
    batch: int = 8
    held_out: float = 0.1


def distill(stage: str, labels: Path, out: Path, model: str | None, recipe: Recipe) -> dict[str, Any]:
    path = labels_file(labels, stage) if labels.is_dir() or stage not in PAPER_STUDENTS else labels
    if not path.is_file():
        raise InputError(f"{path} does not exist; `megatron-gui label {stage}` makes it")
    if out.exists() and any(out.iterdir()):
        raise InputError(f"{out} exists and is not empty; remove it or choose another folder")
    transformers.set_seed(0)
    model = model or PAPER_STUDENTS[stage]
    student, report = (_metadata if stage == "metadata" else _quality)(path, model, recipe)
    with new_folder(out) as folder:
        student.save(folder)
        write_json(folder / f"{stage}_student.json", {"format_version": 1, "base": model, **recipe._asdict(), **report})
    return report


def _metadata(path: Path, model: str, recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    distinct = {row.text: row for row in _read(path, MetadataLabel)}  # A re-upload must not be on both sides.
    train, test = _split(list(distinct.values()), lambda row: row.wanted, recipe.held_out)
    if len({row.wanted for row in train}) < 2:
        raise InputError(f"every label in {path} is the same, so there is nothing to learn; label a larger sample")
    student = MetadataStudent(model)
    rows = _balanced(train, lambda row: row.wanted)
    _fit(student, rows, lambda row: row.text, lambda row: int(row.wanted), recipe, at_once=recipe.batch)
    said = np.array(student.predict([row.text for row in test])) >= 0.5
    return student, {"trained_on": len(train), "held_out": len(test), **_agreement(said, [r.wanted for r in test])}


def _quality(path: Path, model: str, recipe: Recipe) -> tuple[Any, dict[str, Any]]:
    def seen(row: QualityLabel) -> Opening:
        captions = read_captions(path.parent / row.captions) if row.captions else []
        return opening(Video(os.path.normpath(path.parent.resolve() / row.video)), captions)

    def band(row: QualityLabel) -> int:
        return round(sum(row.scores) / len(row.scores))

    train, test = _split(_read(path, QualityLabel), band, recipe.held_out)
    student = QualityStudent(model)
    _fit(student, _balanced(train, band), seen, lambda row: row.scores, recipe, at_once=1)
    said, truth = np.array([student.predict([seen(row)])[0] for row in test]), np.array([row.scores for row in test])
    report: dict[str, Any] = {"trained_on": len(train), "held_out": len(test)}
    for name, ours, theirs in zip(DIMENSIONS, said.T, truth.T, strict=True):
        varied = theirs.std() > 0 and ours.std() > 0
        report[name] = {
            "mean_error": float(np.abs(ours - theirs).mean()),
            "r2": float(1 - ((ours - theirs) ** 2).mean() / theirs.var()) if varied else None,
            "spearman": float(np.corrcoef(_ranks(ours), _ranks(theirs))[0, 1]) if varied else None,
        }
    return student, report | _agreement((said >= STUDENT_MINIMUM).all(1), (truth >= TEACHER_MINIMUM).all(1))


def _read(path: Path, kind: type[Label]) -> list[Label]:
    rows = []
    for line in read_lines(path):
        try:
            rows.append(kind.model_validate(line.json()))
        except ValueError as error:
            raise InputError(f"{path}:{line.number}: {reason(error)}") from error
    return rows


def _groups(rows: Sequence[Label], group: Callable[[Label], Hashable]) -> list[list[Label]]:
    groups = defaultdict(list)
    for row in sorted(rows, key=lambda row: digest(["split", row.id])):
        groups[group(row)].append(row)
    return list(groups.values())


def _split(rows: list[Label], group: Callable[[Label], Hashable], share: float) -> tuple[list[Label], list[Label]]:
    """The same share of each group. It comes before upsampling, so that no copy of a test row is trained on."""
    train, test = list[Label](), list[Label]()
    for members in _groups(rows, group):
        count = min(max(round(share * len(members)), 1), len(members) - 1)
        test += members[:count]
        train += members[count:]
    if not test:
        raise InputError(f"{len(rows)} labels are too few to hold some out; label a larger sample")
    return train, test


def _balanced(rows: list[Label], group: Callable[[Label], Hashable]) -> list[Label]:
    """About one video in twenty-five is wanted, and a student could do well by refusing them all."""
    groups = _groups(rows, group)
    return [row for members in groups for row in islice(cycle(members), max(map(len, groups)))]


def _fit(
    student: Any, rows: Sequence[BaseModel], seen: Callable, target: Callable, recipe: Recipe, at_once: int
) -> None:
    def collate(batch: list[BaseModel]) -> dict[str, Any]:
        inputs = student.encode([seen(row) for row in batch])
        return {"inputs": dict(inputs), "labels": torch.tensor([target(row) for row in batch])}

    if on_gpu := DEVICE == "cuda":
        student.model.gradient_checkpointing_enable()
    with tempfile.TemporaryDirectory() as scratch:
        arguments = transformers.TrainingArguments(
            scratch,
            num_train_epochs=recipe.epochs,
            learning_rate=recipe.lr,
            per_device_train_batch_size=at_once,
            gradient_accumulation_steps=recipe.batch // at_once,
            bf16=on_gpu,
            dataloader_pin_memory=on_gpu,
            remove_unused_columns=False,
            save_strategy="no",
            logging_strategy="no",
            report_to="none",
        )
        trainer = transformers.Trainer(student, arguments, data_collator=collate, train_dataset=list(rows))
        for printer in (transformers.PrinterCallback, transformers.ProgressCallback):
            trainer.remove_callback(printer)
        trainer.train()
    student.eval()


def _agreement(said: Any, truth: Any) -> dict[str, float | None]:
    """On whether to keep a video."""
    both = float((said & truth).sum())
    return {
        "agreement": float((said == truth).mean()),
        "precision": both / int(said.sum()) if said.any() else None,
        "recall": both / int(np.sum(truth)) if np.any(truth) else None,
    }


def _ranks(values: np.ndarray) -> np.ndarray:
    """Ties share their mean rank."""
    ordered = np.sort(values)
    return (np.searchsorted(ordered, values, "left") + np.searchsorted(ordered, values, "right")) / 2
