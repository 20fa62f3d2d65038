"""Several steps of training do not depend on the layout, on accumulation, or on overlapping communication."""

from functools import partial

import pytest

from data_prep.shards.reader import Shards
from megatron_gui.parallel.launch import start_ranks
from megatron_gui.training.config import load_config
from tests.models import assert_same_run, overrides, replicated_weights, self_check_errors, train

pytestmark = pytest.mark.parity
SETTINGS = ["train.steps=5", "optim.lr=1e-3"]


@pytest.fixture(scope="module")
def one_rank(model, shards, tmp_path_factory):
    return {
        n: train(model, shards, tmp_path_factory.mktemp("one"), *SETTINGS, f"train.global_batch={n}") for n in (1, 5)
    }


def test_the_data_has_the_hard_cases(shards, one_rank):
    packs = [pack.counts() for pack in Shards(shards)]
    drawn = {counts.images for counts in packs if counts.tokens in [row["tokens"] for row in one_rank[1]]}
    assert len({counts.tokens for counts in packs}) == len(packs)
    assert {0, 1} <= drawn  # Steps with no image on any rank, and with fewer images than ranks.
    assert one_rank[5][-1]["loss"] < one_rank[5][0]["loss"]


@pytest.mark.parametrize("packs", [1, 5])
@pytest.mark.parametrize(
    "layout",
    [
        "tp=2",
        "pp=2",
        "dp=2",
        "dp=2 overlap=false",
        pytest.param("tp=2 pp=2 dp=2", marks=pytest.mark.long),
        pytest.param("tp=2 pp=2 dp=2 overlap=false", marks=pytest.mark.long),
    ],
)
def test_five_steps(model, shards, one_rank, tmp_path, layout, packs):
    """With one pack a step, a rank of DP2 has nothing at all; with five, the ranks accumulate unequally."""
    parallel = [f"parallel.{setting}" for setting in layout.split()]
    assert_same_run(
        train(model, shards, tmp_path, *SETTINGS, f"train.global_batch={packs}", *parallel), one_rank[packs]
    )


def test_tied_copies_stay_equal(tied_model, shards, tmp_path):
    settings = [*SETTINGS, "train.global_batch=3"]
    expected = train(tied_model, shards, tmp_path / "one", *settings)
    assert_same_run(train(tied_model, shards, tmp_path / "four", *settings, "parallel.pp=2", "parallel.dp=2"), expected)


def test_replicated_weights_are_identical_on_every_rank_after_20_steps(model, shards, tmp_path):
    settings = ["train.steps=20", "optim.lr=1e-3", "train.global_batch=1", "parallel.tp=2"]
    first, second = start_ranks(
        partial(replicated_weights, load_config(overrides(model, shards, tmp_path, *settings))), 2, False
    )
    assert first == second and {"decoder.final_layernorm.weight", "tower.out.bias"} <= first.keys()


def test_the_self_check_works_on_every_rank_of_a_layout(model, shards):
    config = load_config(overrides(model, shards, "unused", "train.steps=1", "parallel.tp=2", "parallel.pp=2"))
    for errors in start_ranks(partial(self_check_errors, config), 4, False):
        assert 0 < max(errors.values()) < 1e-4
