from contextlib import contextmanager

import pytest
import torch

from megatron_gui.loading.collate import Collator
from megatron_gui.loading.decoding import TorchvisionDecoder
from megatron_gui.model.build import build_model
from megatron_gui.model.kernels import Kernels
from megatron_gui.model.layout import Layout
from megatron_gui.model.tuning import Tuning
from megatron_gui.parallel.groups import process_groups
from megatron_gui.parallel.launch import Seat
from megatron_gui.training.weights import open_weights


@pytest.fixture
def built(model):
    """The test model on one rank, without DDP, and a function from a pack to its input."""

    @contextmanager
    def build(backend="cpu"):
        weights, layout = open_weights(model), Layout(1, 1, (4,))
        with process_groups(layout, Seat(), "cpu") as rank:
            kernels = Kernels(torch.float32, backend)
            network, _ = build_model(weights.shape, layout, 0, rank.device, kernels, Tuning(), weights.store)
            yield network, Collator(weights.shape, backend, TorchvisionDecoder(1))

    return build
