import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.update(
    WANDB_ERROR_REPORTING="false", HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", CUDA_VISIBLE_DEVICES=""
)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

from tests import models  # noqa: E402


@pytest.fixture(scope="session")
def samples():
    """Public sample files, which are not part of this repository."""
    folder = os.environ.get("MEGATRON_GUI_SAMPLES")
    if not folder:
        pytest.skip("MEGATRON_GUI_SAMPLES is not set")
    return Path(folder)


@pytest.fixture(scope="session")
def model(tmp_path_factory):
    return models.make_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="session")
def tied_model(tmp_path_factory):
    return models.make_model(tmp_path_factory.mktemp("tied"), tie_word_embeddings=True)


@pytest.fixture(scope="session")
def shards(tmp_path_factory, model):
    """Small packs of every kind: trajectories, labelled screens, chats, text alone, and a single image."""
    return models.make_mixed_shards(tmp_path_factory.mktemp("mixed"), model)
