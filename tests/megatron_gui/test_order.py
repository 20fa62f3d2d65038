import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from megatron_gui.loading.order import Order, round_batch
from megatron_gui.parallel.cost import deal
from megatron_gui.parallel.pipeline import pipeline_span
from megatron_gui.training.config import OptimConfig
from megatron_gui.training.optimizer import learning_rates

sources = st.lists(
    st.lists(st.integers(0, 50), min_size=1, max_size=9).filter(any).map(np.array), min_size=1, max_size=3
)


@given(sources, st.integers(1, 7), st.integers(0, 3))
def test_an_epoch_has_every_pack_that_is_not_empty_once_at_any_batch_size(tokens, batch, seed):
    order = Order(tokens, None, seed)
    everything = [(source, number) for source, counts in enumerate(tokens) for number in np.flatnonzero(counts)]
    drawn = [
        ref
        for start in range(0, order.epoch_packs, batch)
        for ref in order.packs(start, min(start + batch, order.epoch_packs))
    ]
    assert sorted(drawn) == sorted(order.packs(order.epoch_packs, 2 * order.epoch_packs)) == everything


@given(sources, st.integers(1, 7), st.integers(1, 3000))
def test_a_token_budget_ends_at_the_first_step_that_reaches_it(tokens, batch, budget):
    order = Order(tokens, list(range(1, len(tokens) + 1)), 0)
    steps = order.steps_to(budget, batch)
    drawn = [
        sum(tokens[source][n] for source, n in order.packs(step * batch, (step + 1) * batch)) for step in range(steps)
    ]
    assert sum(drawn[:-1]) < budget <= sum(drawn)


def test_epochs_reshuffle_and_the_order_never_changes():
    """Stored runs resume into this very order."""
    drawn = [ref.number for ref in Order([np.ones(6, int)], None, 7).packs(0, 12)]
    assert drawn == [1, 2, 4, 3, 5, 0, 5, 2, 3, 0, 4, 1]
    assert drawn[:6] != drawn[6:]


def test_weights_are_shares_of_tokens():
    tokens = [np.full(10, 100), np.full(1000, 25)]
    drawn = Order(tokens, [3, 1], 0).packs(0, 700)
    assert [sum(tokens[s][n] for s, n in drawn if s == source) for source in (0, 1)] == [30_000, 10_000]


def test_batches_round_to_counts_that_divide():
    assert [round_batch(packs) for packs in (0.2, 3.2, 7.5, 182, 253, 150)] == [1, 3, 8, 192, 256, 160]


def test_dealing_balances():
    assert deal([5, 3, 8, 4, 1], 2) == [[2, 1], [0, 3, 4]]


def test_the_pipeline_has_the_textbook_bubble():
    assert pipeline_span([[3.0] * 4] * 8) == pytest.approx(3 * (8 + 4 - 1))
    assert pipeline_span([[1.0], [2.0]]) == pytest.approx(3)


@pytest.mark.parametrize(("schedule", "quarter"), [("cosine", 0.4 + 0.6 * 0.853553), ("linear", 0.85), ("constant", 1)])
def test_schedules(schedule, quarter):
    config = OptimConfig(lr=2, final=0.4, tower_lr=0.5, tower_final=1, warmup=0.1, schedule=schedule)
    rates = [learning_rates(config, step, 10) for step in (1, 2, 4, 10)]
    assert [rate.lr / 2 for rate in rates] == pytest.approx([0.5, 1, quarter, 1 if schedule == "constant" else 0.4])
    assert [rate.tower_lr for rate in rates] == [0.25, 0.5, 0.5, 0.5]
