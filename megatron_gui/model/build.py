"""Build one rank's part of the model and fill it with weights."""

import torch
from megatron.core.transformer import TransformerConfig
from torch import nn

from megatron_gui.model.kernels import Kernels
from megatron_gui.model.layout import Layout
from megatron_gui.model.lora import attach_adapters
from megatron_gui.model.mapping import Placement, place, sites
from megatron_gui.model.shape import ModelShape
from megatron_gui.model.store import Store
from megatron_gui.model.tuning import Tuning, in_tower
from megatron_gui.model.vlm import Vlm

Placements = dict[nn.Parameter, Placement]


def megatron_config(shape: ModelShape, layout: Layout, kernels: Kernels) -> TransformerConfig:
    decoder, pipelined = shape.decoder, layout.pp > 1
    return TransformerConfig(
        num_layers=decoder.layers,
        hidden_size=decoder.width,
        ffn_hidden_size=decoder.ffn,
        num_attention_heads=decoder.heads,
        num_query_groups=decoder.kv_heads,
        layernorm_epsilon=decoder.eps,
        hidden_dropout=0.0,
        attention_dropout=0.0,
        perform_initialization=False,
        params_dtype=kernels.dtype,
        pipeline_dtype=kernels.dtype,
        bf16=kernels.dtype == torch.bfloat16,
        fp8="hybrid" if kernels.fp8 else None,
        fp8_recipe="tensorwise",  # It keeps no history of scales, so checkpoints hold nothing for it.
        transformer_impl="transformer_engine" if kernels.transformer_engine else "local",
        gradient_accumulation_fusion=kernels.fused_accumulation,
        tensor_model_parallel_size=layout.tp,
        sequence_parallel=layout.tp > 1,
        pipeline_model_parallel_size=layout.pp,
        num_layers_in_first_pipeline_stage=layout.stages[0] if pipelined else None,
        num_layers_in_last_pipeline_stage=layout.stages[-1] if pipelined else None,
        variable_seq_lengths=True,
        moe_token_dispatcher_type="alltoall",  # 0.16 refuses variable lengths without it, even for a dense model.
        recompute_granularity="full" if layout.recomputed_layers else None,
        recompute_method="block" if layout.recomputed_layers else None,
        recompute_num_layers=layout.recomputed_layers or None,
        calculate_per_token_loss=True,  # Stops Megatron from dividing by the numbers of micro-batches and of ranks.
    )


def build_model(
    shape: ModelShape,
    layout: Layout,
    stage: int,
    device: torch.device,
    kernels: Kernels,
    tuning: Tuning,
    weights: Store,
) -> tuple[Vlm, Placements]:
    with device:
        model = Vlm(shape, layout, stage, megatron_config(shape, layout, kernels))
        own_sites = list(sites(model))
        own_sites += list(attach_adapters(model, own_sites, tuning))
    placements = place(model, own_sites, shape.tensors() | tuning.adapter_tensors(shape))
    trained = tuning.trained_tensors(shape)
    for parameter, placement in placements.items():
        parameter.data = torch.zeros_like(parameter, dtype=kernels.dtype)
        for patch in placement.patches(parameter, parameter.data.view(-1)):
            weights.fill(patch)
        name = placement.pieces[0].name
        parameter.requires_grad_(name in trained)
        # A weight that is not split sees only this rank's tokens or images. Megatron sums its gradient if so flagged.
        vars(parameter).update(sequence_parallel=not placement.split, in_tower=in_tower(name))
    return model, placements
