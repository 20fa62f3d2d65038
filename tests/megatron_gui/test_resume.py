import json
import shutil

import pytest
import torch

from data_prep.errors import InputError
from data_prep.shards.reader import DamagedPack, Shards
from megatron_gui.parallel.stopping import RunFailed
from megatron_gui.training.checkpoint import checkpoint_path, list_checkpoints
from megatron_gui.training.export import export
from megatron_gui.training.optimizer import STATE
from megatron_gui.training.run_folder import locked
from megatron_gui.training.trainer import Trainer
from tests.models import assert_same_run, make_mixed_shards, make_model, metrics, state, train

RUN = [
    "train.steps=5",
    "train.global_batch=3",
    "optim.lr=2e-3",
    "optim.tower_lr=5e-4",
    "checkpoint.every=2",
    "checkpoint.keep=9",
]


def rewound(run, copy, step):
    """The run as it was just before it would have saved again after `step`."""
    shutil.copytree(run, copy)
    for later, path in list_checkpoints(copy).items():
        if later > step:
            path.rename(path.with_name(f".{path.name}.partial"))
    with (copy / "metrics.jsonl").open("a") as file:
        file.write('{"step": 6, "lo')
    return copy


@pytest.mark.parity
@pytest.mark.parametrize(
    "more", [[], ["train.precision=bf16", "parallel.dp=2", "model.freeze_tower=true"], ["lora.rank=2"]]
)
def test_resuming_is_exact(model, shards, tmp_path, more):
    expected = train(model, shards, tmp_path / "whole", *RUN, *more)
    rows = train(model, shards, run := rewound(tmp_path / "whole", tmp_path / "resumed", 2), *RUN, *more)
    assert [(row["step"], row["batch"], row["loss"]) for row in rows] == [
        (r["step"], r["batch"], r["loss"]) for r in expected
    ]
    for kind in STATE:
        torch.testing.assert_close(state(run, kind), state(tmp_path / "whole", kind), rtol=0, atol=0)
    assert train(model, shards, run, *RUN, *more) == rows


@pytest.mark.parity
def test_a_run_continues_at_other_layouts(model, shards, tmp_path):
    expected = train(model, shards, tmp_path / "whole", *RUN, "parallel.tp=2", "parallel.pp=2")
    for name, layout in (("one", []), ("dp2", ["parallel.dp=2"])):
        rows = train(model, shards, run := rewound(tmp_path / "whole", tmp_path / name, 2), *RUN, *layout)
        assert_same_run(rows, expected)
        assert [(row["lr"], row["tower_lr"]) for row in rows] == [(row["lr"], row["tower_lr"]) for row in expected]
        for kind in STATE[1:]:
            found, wanted = state(run, kind), state(tmp_path / "whole", kind)
            assert max((found[key] - wanted[key]).norm() / wanted[key].norm() for key in wanted) < 1e-3


def test_resharding_moves_every_value_exactly(model, shards, tmp_path):
    train(model, shards, tmp_path, *RUN, "train.steps=2", "parallel.tp=2", "parallel.pp=2")
    before = [state(tmp_path, kind) for kind in STATE]
    for step, layout in enumerate(["parallel.dp=3", "parallel.pp=3", "parallel.tp=2 parallel.dp=2"], 3):
        rows = train(
            model, shards, tmp_path, *RUN, f"train.steps={step}", f"train.skip_steps=[{step}]", *layout.split()
        )
        assert (rows[-1]["step"], rows[-1]["loss"], rows[-1]["samples"]) == (step, None, 0)
        torch.testing.assert_close([state(tmp_path, kind) for kind in STATE], before, rtol=0, atol=0)


def test_changes_are_refused_by_name(model, shards, tmp_path):
    shutil.copytree(model, source := tmp_path / "source")
    train(source, shards, run := tmp_path / "run", *RUN, "train.steps=1")
    other_data, other_model = (
        make_mixed_shards(tmp_path / "data", model, seed=2),
        make_model(tmp_path / "other", seed=1),
    )
    for change, message in [
        (f"data.path={other_data}", "the shards at data.path was"),
        (f"model.path={other_model}", "the weights at model.path was"),
        (f"model.path={tmp_path / 'typo'}", "model.path was"),
        ("train.global_batch=2", "the packs in a batch was 3 and is now 2"),
        ("objectives.traj=0", "the objectives that are on was"),
        ("optim.lr=0.5", "optim.lr was 0.002 and is now 0.5.*run.allow_changes=true"),
    ]:
        with pytest.raises(InputError, match=message):
            train(source, shards, run, *RUN, change)
    shutil.rmtree(source)
    moved = shutil.copytree(shards, tmp_path / "moved")
    rows = train(source, moved, run, *RUN, "train.steps=2", "optim.lr=1e-3", "optim.final=1", "run.allow_changes=true")
    assert [row["lr"] for row in rows] == [2e-3, 1e-3]


def test_a_folder_in_use_or_with_other_files_is_refused(model, shards, tmp_path):
    with locked(tmp_path / "run"), pytest.raises(InputError, match="another job"):
        train(model, shards, tmp_path / "run", *RUN)
    with pytest.raises(InputError, match="not a training run"):
        train(model, shards, tmp_path, *RUN)
    with pytest.raises(InputError, match="is a folder of shards"):
        train(model, shards, shards, *RUN)


def test_the_keep_rule(model, shards, tmp_path):
    train(
        model,
        shards,
        tmp_path,
        *RUN,
        "train.steps=7",
        "checkpoint.every=1",
        "checkpoint.keep=2",
        "checkpoint.keep_every=3",
    )
    assert list(list_checkpoints(tmp_path)) == [3, 6, 7] and len(list((tmp_path / "checkpoints").iterdir())) == 3


def test_a_new_run_starts_from_a_finished_run_or_any_checkpoint(model, shards, tmp_path):
    train(model, shards, first := tmp_path / "first", *RUN, "lora.rank=2")
    export(first, tmp_path / "exported")
    losses = [
        train(source, shards, tmp_path / str(n), "train.steps=1")[0]["loss"]
        for n, source in enumerate([first, tmp_path / "exported"])
    ]
    assert losses[0] == losses[1]
    shutil.rmtree(checkpoint_path(first, 5))
    with pytest.raises(InputError, match=r"step 4 of 5.*step-00000004"):
        train(first, shards, tmp_path / "early", "train.steps=1")
    assert train(checkpoint_path(first, 2), shards, tmp_path / "early", "train.steps=1")[0]["loss"] > losses[0]


def test_a_damaged_pack_names_its_way_out(model, shards, tmp_path):
    damaged, settings = (
        shutil.copytree(shards, tmp_path / "shards"),
        ["train.epochs=1", "train.global_batch=1", "checkpoint.every=1"],
    )
    with (damaged / "shard-000000.tar").open("r+b") as file:
        file.seek(int(Shards(shards).index["offset"][2]) + 600)
        file.write(b"damage")
    with pytest.raises(DamagedPack, match=r"add shard-000000-00002 to data\.skip_packs"):
        train(model, damaged, tmp_path / "run", *settings)
    with pytest.raises(DamagedPack, match=r"set data\.validation=null"):
        train(model, shards, tmp_path / "validated", "train.steps=1", f"data.validation={damaged}")
    rows = train(model, damaged, tmp_path / "run", *settings, "data.skip_packs=[shard-000000-00002]")
    assert sum(row["samples"] for row in rows) == sum(
        p.counts().samples for n, p in enumerate(Shards(shards)) if n != 2
    )


@pytest.fixture
def poisoned(monkeypatch):
    """Steps, counted as the trainer meets them, whose gradient gets a NaN."""
    steps, seen, run = set(), [], Trainer.run

    def spoil(self, batch, *more):
        losses = run(self, batch, *more)
        seen.extend(batch.packs[:1])
        if batch.packs and len(seen) in steps:
            self.model.module.head.weight.main_grad[0, 0] = torch.nan
        return losses

    monkeypatch.setattr(Trainer, "run", spoil)
    return steps


def test_a_gradient_that_is_not_finite_skips_the_update(model, shards, tmp_path, poisoned, capsys):
    poisoned.update({2, 3, 5})
    rows = train(model, shards, tmp_path / "bad", *RUN)
    assert (
        "step 2: the gradient is not finite, so the update was skipped. Its packs: shard-000000-"
        in capsys.readouterr().out
    )
    assert [row["grad_norm"] is None for row in rows] == [False, True, True, False, True]
    train(model, shards, tmp_path / "skipped", *RUN, "train.skip_steps=[2,3,5]")
    torch.testing.assert_close(state(tmp_path / "bad"), state(tmp_path / "skipped"), rtol=0, atol=0)


def test_repeated_bad_gradients_stop_the_run(model, shards, tmp_path, poisoned):
    poisoned.update({2, 3, 4})
    with pytest.raises(RunFailed, match=r"train\.skip_steps=\[2,3,4\]"):
        train(model, shards, tmp_path, *RUN)
    assert len(metrics(tmp_path)) == 4 and list(list_checkpoints(tmp_path)) == [2]


@pytest.mark.parity
def test_validation_is_the_loss_after_the_step_and_changes_nothing(model, shards, tmp_path):
    settings = [*RUN, f"train.global_batch={len(Shards(shards))}", "parallel.pp=2", "parallel.dp=2"]
    expected = train(model, shards, tmp_path / "without", *settings)
    rows = train(model, shards, tmp_path / "with", *settings, f"data.validation={shards}", "validation.every=2")
    assert_same_run(rows, expected)
    assert ["val_loss" in row for row in rows] == [False, True, False, True, True]
    for key in ("loss", "loss_ground", "loss_action", "loss_traj", "loss_chat"):
        assert rows[1][f"val_{key}"] == pytest.approx(rows[2][key], 1e-6)


def test_a_newer_format_is_refused(model, shards, tmp_path):
    train(model, shards, tmp_path, "train.steps=0")
    path = checkpoint_path(tmp_path, 0) / "checkpoint.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format_version": 2}))
    with pytest.raises(InputError, match="upgrade megatron-gui"):
        export(tmp_path, tmp_path / "out")
