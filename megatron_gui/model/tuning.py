"""Which weights a run trains."""

from dataclasses import dataclass

from data_prep.errors import InputError
from megatron_gui.model.shape import EMBEDDING, HEAD, ModelShape, Shapes


def in_tower(name: str) -> bool:
    return name.startswith("visual.")


@dataclass(frozen=True)
class Tuning:
    tower: bool = True
    decoder: bool = True
    lora_rank: int = 0  # With adapters, they are all that is trained.
    lora_alpha: float = 0.0
    lora_targets: tuple[str, ...] = ()

    def adapted(self, shape: ModelShape) -> list[str]:
        """The modules that get an adapter: linears whose names end in a target, as PEFT matches them."""
        if not self.lora_rank:
            return []
        linears = [name.removesuffix(".weight") for name, size in shape.tensors().items() if len(size) == 2]
        linears = [name for name in linears if name not in (EMBEDDING, HEAD)]
        for target in self.lora_targets:
            if not any(name.endswith(f".{target}") for name in linears):
                raise InputError(f"lora.targets names {target!r}, which ends the name of no linear layer")
        endings = tuple(f".{target}" for target in self.lora_targets)
        return [name for name in linears if name.endswith(endings) and self._reaches(name)]

    def adapter_tensors(self, shape: ModelShape) -> Shapes:
        tensors, adapters = shape.tensors(), {}
        for name in self.adapted(shape):
            rows, columns = tensors[f"{name}.weight"]
            adapters[f"{name}.lora_A.weight"] = (self.lora_rank, columns)
            adapters[f"{name}.lora_B.weight"] = (rows, self.lora_rank)
        return dict(adapters)

    def trained_tensors(self, shape: ModelShape) -> Shapes:
        if self.lora_rank:
            return self.adapter_tensors(shape)
        return {name: size for name, size in shape.tensors().items() if self._reaches(name)}

    def _reaches(self, name: str) -> bool:
        return self.tower if in_tower(name) else self.decoder
