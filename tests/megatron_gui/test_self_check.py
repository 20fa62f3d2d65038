import pytest

from megatron_gui.model import segments
from megatron_gui.parallel.stopping import RunFailed
from tests.models import metrics, one_step_gradients, train
from tools.reference import relative_error

pytestmark = pytest.mark.long  # They compile.


def test_compiled_kernels_pass_give_the_same_gradients_and_do_not_recompile(model, shards, tmp_path, capsys):
    import torch

    _, expected = one_step_gradients(model, shards, tmp_path / "eager")
    train(model, shards, tmp_path / "first", "train.steps=1", "train.global_batch=1", "kernels.compile=true")
    with torch.compiler.set_stance("fail_on_recompile"):
        _, found = one_step_gradients(model, shards, tmp_path / "compiled", "kernels.compile=true")
    assert "self-check passed" in capsys.readouterr().out
    assert max(relative_error(found[name], expected[name]) for name in expected) < 1e-4


def test_a_top_left_mask_is_caught(model, shards, tmp_path, monkeypatch):
    """As if a kernel masked branches against their prefix from the top left, which is Megatron's default."""
    right = segments.Segments.of

    def wrong(backend, q_lengths, k_lengths, *more, **options):
        result = right(backend, q_lengths, k_lengths, *more, **options)
        for kernel, *_ in result.calls:
            kernel.causal |= backend != "plain" and q_lengths != k_lengths
        return result

    monkeypatch.setattr(segments.Segments, "of", wrong)
    with pytest.raises(RunFailed, match=r"is off by \d\d+\.\d% from plain torch") as caught:
        train(model, shards, tmp_path, "train.steps=1", "kernels.compile=true")
    print(caught.value)
    assert metrics(tmp_path) == []
