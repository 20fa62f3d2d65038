"""The settings of a run, composed by Hydra from conf/ and the command line. docs/training.md describes them."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, cast

from hydra import compose, initialize_config_dir
from hydra.core.config_store import ConfigStore
from hydra.errors import HydraException, MissingConfigException
from omegaconf import MISSING, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from data_prep.errors import InputError

CONF = Path(__file__).parent.parent / "conf"


@dataclass
class ModelConfig:
    path: str = MISSING
    freeze_tower: bool = False
    freeze_decoder: bool = False


@dataclass
class LoraConfig:
    rank: int = 0
    alpha: float = 32.0
    targets: list[str] = field(
        default_factory=lambda: ["q_proj", "k_proj", "v_proj", "o_proj", "gate_proj", "up_proj", "down_proj"]
    )


@dataclass
class DataConfig:
    path: Any = MISSING  # One folder of shards, or a list.
    weights: list[float] | None = None
    validation: str | None = None
    skip_packs: list[str] = field(default_factory=list)
    decoder: str = "auto"
    threads: int | None = None


@dataclass
class RunConfig:
    dir: str = MISSING
    allow_changes: bool = False


@dataclass
class TrainConfig:
    steps: int | None = None  # The first of these three that is set gives the length.
    tokens: float | None = None
    epochs: float | None = None
    global_batch: int | None = None  # The first of these two that is set gives the batch.
    batch_tokens: float | None = None
    precision: str = "auto"
    seed: int = 0
    skip_steps: list[int] = field(default_factory=list)
    max_bad_steps: int = 3


@dataclass
class OptimConfig:
    lr: float = 1e-5
    final: float = 0.1  # The last step's share of `lr`.
    tower_lr: float | None = None
    tower_final: float | None = None
    schedule: str = "cosine"
    warmup: float = 0.03  # A share of the steps.
    weight_decay: float = 0.05
    beta1: float = 0.9
    beta2: float = 0.95
    eps: float = 1e-8
    clip: float = 1.0


@dataclass
class ObjectivesConfig:
    ground: float = 1.0
    action: float = 1.0
    traj: float = 1.0
    chat: float = 1.0


@dataclass
class LossConfig:
    normalize: str = "objective"


@dataclass
class ParallelConfig:
    tp: int | None = None
    pp: int | None = None
    dp: int | None = None
    first_stage_layers: int | None = None
    overlap: bool = True
    timeout_minutes: float = 30.0


@dataclass
class RecomputeConfig:
    tower: int | None = None
    decoder: int | None = None


@dataclass
class KernelsConfig:
    compile: bool | None = None
    transformer_engine: bool | None = None


@dataclass
class CheckpointConfig:
    every: int = 500
    minutes: float = 30.0
    keep: int = 2
    keep_every: int | None = None


@dataclass
class ValidationConfig:
    every: int = 100
    packs: int = 64


@dataclass
class WandbConfig:
    mode: str = "offline"
    project: str = "megatron-gui"
    entity: str | None = None
    group: str | None = None
    name: str | None = None
    screenshots: int = 8


@dataclass
class Config:
    model: ModelConfig = field(default_factory=ModelConfig)
    lora: LoraConfig = field(default_factory=LoraConfig)
    data: DataConfig = field(default_factory=DataConfig)
    run: RunConfig = field(default_factory=RunConfig)
    train: TrainConfig = field(default_factory=TrainConfig)
    optim: OptimConfig = field(default_factory=OptimConfig)
    objectives: ObjectivesConfig = field(default_factory=ObjectivesConfig)
    loss: LossConfig = field(default_factory=LossConfig)
    parallel: ParallelConfig = field(default_factory=ParallelConfig)
    recompute: RecomputeConfig = field(default_factory=RecomputeConfig)
    kernels: KernelsConfig = field(default_factory=KernelsConfig)
    checkpoint: CheckpointConfig = field(default_factory=CheckpointConfig)
    validation: ValidationConfig = field(default_factory=ValidationConfig)
    wandb: WandbConfig = field(default_factory=WandbConfig)


ConfigStore.instance().store(name="schema", node=Config)

# Hydra's grammar refuses brackets, commas and most non-Latin letters in a bare value. Paths and names have them.
FREE_TEXT = ("model.path", "data.path", "data.validation", "run.dir", "wandb.name", "wandb.group", "wandb.project")


def _quoted(override: str) -> str:
    key, _, value = override.partition("=")
    if key not in FREE_TEXT or value == "null" or value.startswith(("'", '"', "[")):
        return override
    return f"{key}='" + value.replace("'", r"\'") + "'"


def load_config(overrides: Sequence[str]) -> Config:
    try:
        with initialize_config_dir(str(CONF.resolve()), version_base="1.3"):
            composed = compose("train", list(map(_quoted, overrides)))
        config = cast(Config, OmegaConf.to_object(composed))
    except MissingMandatoryValue as error:
        raise InputError(f"{error.full_key} is required: add {error.full_key}=... to the command") from error
    except MissingConfigException as error:
        raise InputError(
            f"there is no {error.missing_cfg_file}; choose from {', '.join(error.options or [])}"
        ) from error
    except (HydraException, OmegaConfBaseException) as error:
        lines = (str(cause).partition("\n")[0] for cause in (error, error.__cause__) if cause)
        raise InputError(f"{': '.join(lines)}. docs/training.md lists the settings") from error
    if added := [override for override in overrides if override.startswith("+")]:
        raise InputError(f"{added[0]}: write it without the plus, so that a misspelt name is an error and not ignored")
    return config
