"""What each format version stored still opens, whole. Never regenerate these files: add a folder for a new version."""

import json
import shutil
from pathlib import Path

import pytest

from data_prep.review.statistics import statistics
from data_prep.shards.unpack import unpack
from megatron_gui.training.export import export
from tests.models import train
from tools.reference import load_model

pytestmark = [
    pytest.mark.parity,
    pytest.mark.parametrize("stored", sorted(Path(__file__).with_name("stored").iterdir())),
]


def test_records_and_shards(stored, tmp_path):
    assert (statistics(stored / "records")["records"], statistics(stored / "records")["rejected"]) == (3, 0)
    unpack(stored / "shards", tmp_path)
    found, expected = ((folder / "samples.jsonl").read_text().splitlines() for folder in (tmp_path, stored))
    assert list(map(json.loads, found)) == list(map(json.loads, expected))


def test_a_run_resumes_as_it_would_have_and_exports(stored, tmp_path):
    """It was saved at step 2 of 4, at TP2 x DP2, and its model folder is gone."""
    run = shutil.copytree(stored / "run", tmp_path / "run")
    settings = ["train.steps=4", "train.global_batch=2", "optim.lr=1e-2", "model.freeze_tower=true"]
    rows = train("model", stored / "shards", run, *settings)
    assert [row["loss"] for row in rows] == pytest.approx(json.loads((stored / "losses.json").read_text()), 1e-5)
    assert export(run, tmp_path / "out") == 4
    assert load_model(tmp_path / "out").lm_head.weight.shape == (640, 12)
