"""One rank's part of Qwen2.5-VL."""

import torch
from megatron.core import parallel_state, tensor_parallel
from megatron.core.enums import ModelType
from megatron.core.transformer import MegatronModule, TransformerConfig
from torch import Tensor, nn
from torch.nn import functional

from megatron_gui.model.batch import MicroBatch
from megatron_gui.model.decoder import build_decoder, decoder_geometry
from megatron_gui.model.head import Head
from megatron_gui.model.layout import Layout
from megatron_gui.model.shape import ModelShape
from megatron_gui.model.tower import Tower


class Vlm(MegatronModule):
    """The first stage holds the tower and the embedding, and the last one the head."""

    model_type = ModelType.encoder_or_decoder

    def __init__(self, shape: ModelShape, layout: Layout, stage: int, config: TransformerConfig) -> None:
        super().__init__(config)
        self.shape, self.first_layer = shape, sum(layout.stages[:stage])
        self.tp = parallel_state.get_tensor_model_parallel_group()
        self.pre_process, self.post_process = stage == 0, stage == layout.pp - 1
        self.share_embeddings_and_output_weights = shape.tied
        vocab, width = shape.decoder.vocab, shape.decoder.width

        # Registered in the order of their use, which is the order in which Megatron gathers their weights.
        if self.pre_process:
            self.tower = Tower(shape, layout.recomputed_blocks)
            self.embedding = tensor_parallel.VocabParallelEmbedding(
                vocab, width, init_method=config.init_method, config=config
            )
        self.decoder = build_decoder(config, layout.stages[stage], self.pre_process, self.post_process)
        if self.post_process:
            shares = shape.tied and self.pre_process
            weight = self.embedding.weight if shares else nn.Parameter(torch.empty(vocab // layout.tp, width))
            self.head = Head(weight, self.tp)
        if shape.tied and self.pre_process != self.post_process:
            # Both copies get a bucket of their own, so that the optimizer shards them alike and their sum is right.
            self.shared_embedding_or_output_weight().shared_embedding = True  # type: ignore[attr-defined]

    def shared_embedding_or_output_weight(self) -> Tensor:
        return self.embedding.weight if self.pre_process else self.head.weight

    def set_input_tensor(self, tensors: list[Tensor | None]) -> None:
        self.decoder.set_input_tensor(tensors[0])

    def forward(self, batch: MicroBatch) -> Tensor:
        """The loss of each supervised token on the last stage; before it, hidden states [tokens / tp, 1, width]."""
        hidden = self._embed(batch) if self.pre_process else None
        hidden = self.decoder(hidden, None, packed_seq_params=decoder_geometry(self.shape.decoder, batch))
        if not self.post_process:
            return hidden
        hidden = tensor_parallel.gather_from_sequence_parallel_region(hidden, group=self.tp)
        return self.head(hidden.squeeze(1).index_select(0, batch.predicting), batch.targets)

    def _embed(self, batch: MicroBatch) -> Tensor:
        # Each rank goes on with its own stretch of the pack, so the gradients of text and features are summed.
        assert batch.tower is not None
        features = self.tower(batch.tower)
        features = functional.pad(features, (0, 0, 0, batch.tower.padded_tokens - len(features)))
        features = tensor_parallel.gather_from_sequence_parallel_region(features, group=self.tp)
        text = tensor_parallel.copy_to_tensor_model_parallel_region(self.embedding(batch.text), group=self.tp)
        sources = batch.sources.chunk(self.tp.size())[self.tp.rank()]
        # As an embedding, because its backward adds the uses of one feature in fp32 and in a fixed order.
        hidden = functional.embedding(sources.unsqueeze(1), torch.cat([text, features]))
        return hidden.requires_grad_()  # Megatron's recomputation would skip the adapters behind a frozen input.
