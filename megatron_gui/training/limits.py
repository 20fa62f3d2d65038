"""Refuse settings that make no sense, by name, before any work."""

import math
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from data_prep.errors import InputError
from data_prep.records.schema import OBJECTIVES
from megatron_gui.training.config import Config

CHOICES = {
    "data.decoder": ("auto", "dali", "torchvision"),
    "train.precision": ("auto", "fp32", "bf16", "fp8"),
    "optim.schedule": ("cosine", "linear", "constant"),
    "loss.normalize": ("objective", "token"),
    "wandb.mode": ("offline", "online", "disabled"),
}
RANGES: list[tuple[str, Callable[[Any], bool], str]] = [
    (
        "above zero",
        lambda value: 0 < value < math.inf,
        "train.tokens train.epochs train.global_batch train.batch_tokens train.max_bad_steps optim.eps lora.alpha "
        "parallel.tp parallel.pp parallel.dp parallel.first_stage_layers parallel.timeout_minutes data.threads "
        "checkpoint.every checkpoint.minutes checkpoint.keep checkpoint.keep_every validation.every validation.packs",
    ),
    (
        "zero or more",
        lambda value: 0 <= value < math.inf,
        "train.steps optim.lr optim.tower_lr optim.weight_decay optim.clip lora.rank recompute.tower "
        "recompute.decoder wandb.screenshots " + " ".join(f"objectives.{name}" for name in OBJECTIVES),
    ),
    ("a share from 0 to 1", lambda value: 0 <= value <= 1, "optim.final optim.tower_final optim.warmup"),
    ("from 0 to below 1", lambda value: 0 <= value < 1, "optim.beta1 optim.beta2"),
    ("from 0 to 4294967295", lambda value: 0 <= value < 2**32, "train.seed"),
]


def check_limits(config: Config) -> None:
    for key, choices in CHOICES.items():
        if (value := attrgetter(key)(config)) not in choices:
            raise InputError(f"{key}={value} is not one of {', '.join(choices)}")
    for wanted, holds, keys in RANGES:
        for key in keys.split():
            if (value := attrgetter(key)(config)) is not None and not holds(value):
                raise InputError(f"{key}={value} must be {wanted}")
    if (config.train.steps, config.train.tokens, config.train.epochs) == (None, None, None):
        raise InputError("the run has no length: add train.steps=..., train.tokens=... or train.epochs=...")
    if not any(vars(config.objectives).values()):
        raise InputError("every objective has weight 0, which leaves nothing to train on")
