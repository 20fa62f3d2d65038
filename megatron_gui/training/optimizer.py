"""Megatron's distributed AdamW, with our schedule, our gradient norm and our view of its state."""

import math
from collections.abc import Iterator
from contextlib import nullcontext
from typing import NamedTuple, cast

import torch
from megatron.core.distributed import DistributedDataParallel
from megatron.core.optimizer import OptimizerConfig, ParamKey, get_megatron_optimizer, get_standard_config_overrides
from torch import Tensor, nn
from torch import distributed as dist

from megatron_gui.model.build import Placements
from megatron_gui.model.store import Patch
from megatron_gui.parallel.cpu import cuda_type_names
from megatron_gui.training.config import OptimConfig

STATE = ("weight", "exp_avg", "exp_avg_sq")


class Rates(NamedTuple):
    lr: float
    tower_lr: float


def learning_rates(config: OptimConfig, step: int, steps: int) -> Rates:
    """A linear warm-up, the full rate on the step after it, and the final rate on the last step."""
    warmup = int(config.warmup * steps)
    progress = (step - warmup - 1) / max(1, steps - warmup - 1)
    left = {"cosine": (1 + math.cos(math.pi * progress)) / 2, "linear": 1 - progress, "constant": 1}[config.schedule]

    def rate(peak: float, final: float) -> float:
        return peak * (step / (warmup + 1) if step <= warmup else final + (1 - final) * left)

    tower_peak = config.lr if config.tower_lr is None else config.tower_lr
    tower_final = config.final if config.tower_final is None else config.tower_final
    return Rates(rate(config.lr, config.final), rate(tower_peak, tower_final))


class Shard(NamedTuple):
    """The stretch of a flattened parameter that this data-parallel rank updates."""

    parameter: nn.Parameter
    start: int
    master: Tensor  # fp32


class Optimizer:
    def __init__(self, model: DistributedDataParallel, placements: Placements, config: OptimConfig) -> None:
        self._config, self._placements = config, placements
        self._device = next(iter(placements)).device
        settings = OptimizerConfig(
            lr=config.lr,
            adam_beta1=config.beta1,
            adam_beta2=config.beta2,
            adam_eps=config.eps,
            bf16=model.config.bf16,
            params_dtype=model.config.params_dtype,
            use_distributed_optimizer=True,
            overlap_param_gather=model.ddp_config.overlap_param_gather,
        )
        # The standard overrides exempt biases and norms from weight decay.
        groups = get_standard_config_overrides(settings) | {ParamKey(attr="in_tower"): {"in_tower": True}}
        with cuda_type_names() if self._device.type == "cpu" else nullcontext():
            (self._megatron,) = get_megatron_optimizer(settings, [model], groups).chained_optimizers
        self._adam = self._megatron.optimizer  # None on a stage that trains nothing.
        self._groups = self._adam.param_groups if self._adam else []
        self._shards = list(self._find_shards())
        for shard in self._shards:  # Now rather than at the first update, so that a lack of memory shows at once.
            self._adam.state[shard.master] = {name: torch.zeros_like(shard.master) for name in STATE[1:]}
        self.set_updates(0)

    def set_updates(self, updates: int) -> None:
        """Adam's own count of steps. torch keeps it for each tensor; Transformer Engine and Apex for each group."""
        self.updates = updates
        is_torch = isinstance(self._adam, torch.optim.AdamW)
        for group in self._groups:
            group.update({"fused": True} if is_torch else {"step": updates})
        for shard in self._shards if is_torch else ():
            self._adam.state[shard.master]["step"] = torch.tensor(float(updates), device=self._device)

    def state(self, kind: str, primary_only: bool = False) -> Iterator[Patch]:
        """Live views of this rank's part of one of `STATE`, by Hugging Face name."""
        for parameter, start, master in self._shards:
            placement = self._placements[parameter]
            if placement.primary or not primary_only:
                flat = master if kind == "weight" else self._adam.state[master][kind]
                yield from placement.patches(parameter, flat.detach(), start)

    @torch.no_grad()
    def step(self, rates: Rates) -> float:
        """Clip and update, unless the gradient is not finite. Returns its norm before clipping."""
        self._megatron.prepare_grads()
        gradients = {shard.parameter: cast(Tensor, shard.master.grad) for shard in self._shards}
        counted = [gradient for parameter, gradient in gradients.items() if self._placements[parameter].primary]
        square = nn.utils.get_total_norm(counted).to(self._device).square()
        dist.all_reduce(square)
        norm = math.sqrt(square.item())
        if not math.isfinite(norm):
            return norm
        if self._config.clip and norm > self._config.clip and gradients:
            torch._foreach_mul_(list(gradients.values()), self._config.clip / (norm + 1e-6))
        for group in self._groups:
            group["lr"] = rates.tower_lr if group.get("in_tower") else rates.lr
            group["weight_decay"] = self._config.weight_decay * group["wd_mult"]
        if self._adam:
            self._megatron.step_with_ready_grads()
        self.updates += 1
        return norm

    def _find_shards(self) -> Iterator[Shard]:
        """The one use of Megatron's internals. It is the same in 0.16 and 0.21."""
        for parameter, (group, place) in self._megatron.model_param_group_index_map.items() if self._adam else ():
            start = self._megatron._get_model_param_range_map(parameter)["param"].start
            yield Shard(parameter, start, self._groups[group]["params"][place])
