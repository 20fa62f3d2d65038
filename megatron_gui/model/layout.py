"""How a model is spread over ranks, and which spreads are possible."""

from collections.abc import Iterator
from dataclasses import dataclass

from data_prep.errors import InputError
from megatron_gui.model.shape import DecoderShape


@dataclass(frozen=True)
class Layout:
    tp: int
    dp: int
    stages: tuple[int, ...]  # The decoder layers of each pipeline stage.
    recomputed_blocks: int = 0  # Of the tower.
    recomputed_layers: int = 0  # Of the decoder, on each stage.

    @property
    def pp(self) -> int:
        return len(self.stages)

    @property
    def ranks(self) -> int:
        return self.tp * self.pp * self.dp

    def __str__(self) -> str:
        text = f"TP{self.tp} x PP{self.pp} x DP{self.dp}"
        if self.pp > 1:
            text += f", {'+'.join(map(str, self.stages))} layers"
        if self.recomputed_blocks or self.recomputed_layers:
            text += f", recomputing {self.recomputed_blocks} tower blocks and {self.recomputed_layers} layers a stage"
        return text


def tensor_sizes(shape: DecoderShape) -> list[int]:
    sizes = (shape.heads, shape.kv_heads, shape.ffn, shape.vocab)
    return [tp for tp in range(1, shape.kv_heads + 1) if not any(size % tp for size in sizes)]


def check_sizes(shape: DecoderShape, tp: int | None, pp: int | None) -> None:
    if tp is not None and tp not in tensor_sizes(shape):
        raise InputError(
            f"parallel.tp={tp} does not divide this model's {shape.heads} heads, {shape.kv_heads} key-value heads, "
            f"FFN of {shape.ffn} and vocabulary of {shape.vocab}. Use parallel.tp="
            f"{' or '.join(map(str, tensor_sizes(shape)))}, and parallel.pp to spread the model further"
        )
    if pp is not None and not 1 <= pp <= shape.layers:
        raise InputError(f"parallel.pp={pp} is impossible with {shape.layers} decoder layers; use 1 to {shape.layers}")


def stage_splits(layers: int, pp: int) -> Iterator[tuple[int, ...]]:
    """Megatron lets the first and the last stage differ, and gives those between them equal shares."""
    if pp == 1:
        yield (layers,)
        return
    for middle in range(1, layers + 1) if pp > 2 else [0]:
        ends = layers - middle * (pp - 2)
        for first in range(1, ends):
            yield (first, *[middle] * (pp - 2), ends - first)
