"""Which part of which Hugging Face tensor each of a rank's parameters holds.

Every tensor is seen as a matrix: its first axis by all the others. Loading, checkpoints, the gradient norm and
LoRA all work from this one description.
"""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from torch import Tensor, nn

from megatron_gui.model.shape import EMBEDDING, HEAD, Shapes
from megatron_gui.model.store import Patch, Rectangle
from megatron_gui.model.vlm import Vlm

Split = Literal["rows", "columns"] | None


class Site(NamedTuple):
    """A module with parameters, the Hugging Face modules stacked in its rows, and how ranks divide each of them."""

    module: nn.Module
    names: tuple[str, ...]
    split: Split = None


class Piece(NamedTuple):
    name: str
    source: Rectangle
    first_row: int  # In the parameter. Columns always start at 0. What no piece covers is padding.


class Placement(NamedTuple):
    pieces: tuple[Piece, ...]
    split: bool
    primary: bool  # False on all but one of the model-parallel ranks that hold the same values.

    def patches(self, parameter: Tensor, flat: Tensor, start: int = 0) -> Iterator[Patch]:
        """Views of `flat`, which stands for the flattened parameter from element `start` on, by their source."""
        for held, values in _rectangles(flat, start, parameter.numel() // len(parameter)):
            for name, source, first_row in self.pieces:
                if common := held.overlap(Rectangle(first_row, 0, source.rows, source.columns)):
                    place = common._replace(
                        row=common.row - first_row + source.row, column=common.column + source.column
                    )
                    yield Patch(name, place, values[common.within(held)])


def _rectangles(flat: Tensor, start: int, width: int) -> Iterator[tuple[Rectangle, Tensor]]:
    """A stretch of a flattened matrix is the end of one row, some whole rows, and the start of another."""
    while len(flat):
        row, column = divmod(start, width)
        rows, columns = (len(flat) // width, width) if not column and len(flat) >= width else (1, width - column)
        values, flat = flat[: rows * columns].view(rows, -1), flat[rows * columns :]
        yield Rectangle(row, column, *values.shape), values
        start += values.numel()


def sites(model: Vlm) -> Iterator[Site]:
    if model.pre_process:
        tower = model.tower
        yield Site(tower.embedding, ("visual.patch_embed.proj",))
        for number, block in enumerate(tower.blocks):
            for path, *names in _TOWER_BLOCK:
                yield Site(block.get_submodule(path), tuple(f"visual.blocks.{number}.{name}" for name in names))
        for module, name in ((tower.norm, "ln_q"), (tower.merge, "mlp.0"), (tower.out, "mlp.2")):
            yield Site(module, (f"visual.merger.{name}",))
        yield Site(model.embedding, (EMBEDDING,), "rows")
    for number, layer in enumerate(model.decoder.layers, model.first_layer):
        for path, split, parts in _DECODER_LAYER:
            yield Site(layer.get_submodule(path), tuple(f"model.layers.{number}.{part}" for part in parts), split)
    if model.post_process:
        yield Site(model.decoder.final_layernorm, ("model.norm",))
        yield Site(model.head, (EMBEDDING if model.shape.tied else HEAD,), "rows")


_TOWER_BLOCK = (
    ("norm1", "norm1"),
    ("attention.qkv", "attn.qkv"),
    ("attention.proj", "attn.proj"),
    ("norm2", "norm2"),
    ("mlp.gate_up", "mlp.gate_proj", "mlp.up_proj"),
    ("mlp.down", "mlp.down_proj"),
)
_DECODER_LAYER: tuple[tuple[str, Split, tuple[str, ...]], ...] = (
    ("input_layernorm", None, ("input_layernorm",)),
    ("self_attention.qkv", "rows", ("self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj")),
    ("self_attention.proj", "columns", ("self_attn.o_proj",)),
    ("pre_mlp_layernorm", None, ("post_attention_layernorm",)),
    ("mlp.gate_up", "rows", ("mlp.gate_proj", "mlp.up_proj")),
    ("mlp.down", "columns", ("mlp.down_proj",)),
)


def pieces(site: Site, kind: str, shapes: Shapes, rank: int, ranks: int) -> tuple[Piece, ...]:
    """Of the site's `weight` or `bias`."""
    sources = []
    for name in (f"{name}.{kind}" for name in site.names):
        whole = Rectangle.whole(shapes[name])
        if site.split == "rows":
            whole = whole._replace(row=rank * whole.rows // ranks, rows=whole.rows // ranks)
        elif site.split == "columns":
            whole = whole._replace(column=rank * whole.columns // ranks, columns=whole.columns // ranks)
        sources.append((name, whole))
    padding = (len(site.module.get_parameter(kind)) - sum(source.rows for _, source in sources)) // len(sources)
    found, row = [], 0
    for name, source in sources:
        found.append(Piece(name, source, row))
        row += source.rows + padding
    return tuple(found)


def place(model: Vlm, all_sites: list[Site], shapes: Shapes) -> dict[nn.Parameter, Placement]:
    rank, ranks = model.tp.rank(), model.tp.size()
    placements: dict[nn.Parameter, Placement] = {}
    for site in all_sites:
        is_copy = site.names == (EMBEDDING,) and not model.pre_process
        for kind, parameter in site.module.named_parameters(recurse=False):
            split = site.split is not None
            placements[parameter] = Placement(
                pieces(site, kind, shapes, rank, ranks), split, primary=(split or rank == 0) and not is_copy
            )
    assert placements.keys() == set(model.parameters())
    return placements
