"""The decoder: Megatron's TransformerBlock and parallel linears, with our norms, positions and attention."""

from collections.abc import Callable
from typing import Any

import torch
from megatron.core.tensor_parallel import ColumnParallelLinear, RowParallelLinear
from megatron.core.transformer import ModuleSpec, TransformerConfig, TransformerLayer, TransformerLayerSubmodules
from megatron.core.transformer.transformer_block import TransformerBlock, TransformerBlockSubmodules
from torch import Tensor, nn

from megatron_gui.model.batch import MicroBatch
from megatron_gui.model.layers import GatedMlp, Geometry, Norm, SelfAttention, rotary_frequencies
from megatron_gui.model.shape import DecoderShape


def _linears(config: TransformerConfig, inner: int, fused: int, bias: bool) -> tuple[nn.Module, nn.Module]:
    """One that splits its `fused` outputs over the tensor-parallel ranks, and one that joins `inner` inputs."""
    column, row = ColumnParallelLinear, RowParallelLinear
    if config.transformer_impl == "transformer_engine":
        from megatron.core.extensions.transformer_engine import TEColumnParallelLinear, TERowParallelLinear

        column, row = TEColumnParallelLinear, TERowParallelLinear
    options = {"config": config, "init_method": config.init_method, "skip_bias_add": False, "is_expert": False}
    return (
        column(config.hidden_size, fused, bias=bias, gather_output=False, **options),
        row(inner, config.hidden_size, bias=False, input_is_parallel=True, **options),
    )


class DecoderNorm(Norm):
    def __init__(self, hidden_size: int, eps: float, **_unused: Any) -> None:
        super().__init__(hidden_size, eps)


class DecoderAttention(SelfAttention):
    def __init__(self, config: TransformerConfig, **_unused: Any) -> None:
        heads, kv_heads, size = config.num_attention_heads, config.num_query_groups, config.kv_channels
        qkv, proj = _linears(config, heads * size, (heads + 2 * kv_heads) * size, bias=True)
        super().__init__(qkv, proj, kv_heads // config.tensor_model_parallel_size, size)


class DecoderMlp(GatedMlp):
    def __init__(self, config: TransformerConfig, **_unused: Any) -> None:
        super().__init__(*_linears(config, config.ffn_hidden_size, 2 * config.ffn_hidden_size, bias=False))


def _add_residual(*_options: bool) -> Callable[[tuple[Tensor, None], Tensor, float], Tensor]:
    """Megatron's bias-dropout-add, for a model with neither."""
    return lambda output, residual, _dropout: residual + output[0]


def build_decoder(config: TransformerConfig, layers: int, first: bool, last: bool) -> TransformerBlock:
    layer = TransformerLayerSubmodules(
        input_layernorm=DecoderNorm,
        self_attention=DecoderAttention,
        self_attn_bda=_add_residual,
        pre_mlp_layernorm=DecoderNorm,
        mlp=DecoderMlp,
        mlp_bda=_add_residual,
    )
    spec = TransformerBlockSubmodules([ModuleSpec(TransformerLayer, submodules=layer)] * layers, DecoderNorm)
    return TransformerBlock(config, spec, pre_process=first, post_process=last)


def decoder_geometry(shape: DecoderShape, batch: MicroBatch) -> Geometry:
    """mRoPE: the frequencies are in three sections, turned by a token's time, row and column."""
    frequencies = rotary_frequencies(shape.head_size, shape.rope_theta, batch.positions.device)
    sections = zip(batch.positions.split(1, -1), frequencies.split(list(shape.mrope_section)), strict=True)
    angles = torch.cat([position * section for position, section in sections], -1).unsqueeze(1)
    return Geometry(angles.cos(), angles.sin(), batch.attention)
