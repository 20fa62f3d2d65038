"""The loss and every gradient equal those of Transformers run on the unpacked samples one by one."""

import pytest
import torch

from data_prep.importers.run import import_dataset
from data_prep.shards.build import build_shards
from data_prep.shards.unpack import unpack
from tests.models import one_step_gradients
from tools import reference

pytestmark = pytest.mark.parity


def transformers_answer(model, shards, folder, weights=None, by_objective=True, dtype=torch.float32):
    unpack(shards, folder, overwrite=True)
    encode, samples = reference.Encoder(model, folder), reference.read_samples(folder)
    return reference.loss_and_gradients(
        reference.load_model(model, dtype), encode, samples, weights or {}, by_objective
    )


def assert_same(ours, theirs, tolerance=1e-4):
    (row, gradients), (losses, expected) = ours, theirs
    assert gradients.keys() == expected.keys()
    errors = {name: reference.relative_error(gradients[name], expected[name]) for name in expected}
    print(f"largest gradient error {max(errors.values()):.1e}, loss error {abs(row['loss'] / losses['loss'] - 1):.1e}")
    assert {name: error for name, error in errors.items() if not error <= tolerance} == {}
    assert {key: value for key, value in row.items() if key.startswith("loss") and value} == pytest.approx(
        losses, tolerance
    )
    norm = torch.cat([gradient.flatten() for gradient in expected.values()]).norm().item()
    assert row["grad_norm"] == pytest.approx(norm, tolerance)


@pytest.fixture(scope="module")
def expected(model, shards, tmp_path_factory):
    return transformers_answer(model, shards, tmp_path_factory.mktemp("unpacked"))


def test_real_trajectories(samples, model, tmp_path):
    for name in ("agentnetbench", "aitz"):
        import_dataset(name, samples / name, tmp_path / "records")
    build_shards([tmp_path / "records"], tmp_path / "shards", str(model), seq_len=4096)
    theirs = transformers_answer(model, tmp_path / "shards", tmp_path / "unpacked")
    assert_same(one_step_gradients(model, tmp_path / "shards", tmp_path / "run"), theirs)


@pytest.mark.parametrize(
    "layout",
    [
        "",
        "parallel.tp=2",
        "parallel.tp=4",
        "parallel.pp=3",
        "parallel.dp=3",
        "recompute.tower=2 recompute.decoder=3",
        "parallel.tp=2 parallel.pp=2 recompute.tower=3 recompute.decoder=1",
    ],
)
def test_every_layout(model, shards, expected, tmp_path, layout):
    assert_same(one_step_gradients(model, shards, tmp_path, *layout.split()), expected)


def test_tied_head(tied_model, shards, tmp_path):
    theirs = transformers_answer(tied_model, shards, tmp_path / "unpacked")
    for number, layout in enumerate(["", "parallel.tp=2", "parallel.pp=2 parallel.dp=2"]):
        assert_same(one_step_gradients(tied_model, shards, tmp_path / str(number), *layout.split()), theirs)


def test_objective_switched_off_costs_nothing(model, shards, tmp_path):
    row, gradients = one_step_gradients(model, shards, tmp_path / "off", "objectives.traj=0")
    assert_same((row, gradients), transformers_answer(model, shards, tmp_path / "unpacked", {"traj": 0}))
    whole, _ = one_step_gradients(model, shards, tmp_path / "on")
    assert row["loss_traj"] is None
    assert row["samples"] == whole["samples"] - 2
    assert row["computed_tokens"] < whole["computed_tokens"]


@pytest.mark.parametrize("normalize", ["objective", "token"])
def test_weighted_objectives(model, shards, tmp_path, normalize):
    weights = {"ground": 3.0, "action": 0.25, "chat": 0}
    settings = [f"loss.normalize={normalize}", *(f"objectives.{name}={weight}" for name, weight in weights.items())]
    theirs = transformers_answer(model, shards, tmp_path / "unpacked", weights, normalize == "objective")
    assert_same(one_step_gradients(model, shards, tmp_path / "run", *settings), theirs)


def test_bf16_is_as_close_to_fp32_as_transformers_bf16(model, shards, expected, tmp_path):
    _, ours = one_step_gradients(model, shards, tmp_path / "run", "train.precision=bf16", "parallel.tp=2")
    _, theirs = transformers_answer(model, shards, tmp_path / "unpacked", dtype=torch.bfloat16)
    worst = [
        max(reference.relative_error(side[name], exact) for name, exact in expected[1].items())
        for side in (ours, theirs)
    ]
    assert 1e-4 < worst[0] < 2 * worst[1]


@pytest.mark.parametrize(("part", "layout"), [("tower", "parallel.tp=2"), ("decoder", "parallel.pp=2 parallel.dp=2")])
def test_frozen_part(model, shards, expected, tmp_path, part, layout):
    kept = {name: value for name, value in expected[1].items() if name.startswith("visual.") == (part == "decoder")}
    ours = one_step_gradients(model, shards, tmp_path, f"model.freeze_{part}=true", *layout.split())
    assert_same(ours, (expected[0], kept))
