import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from data_prep.errors import InputError
from megatron_gui.training.config import CONF, load_config
from tests.models import metrics, overrides, train
from tests.processes import cli
from tests.records import chat, screen


def test_the_data_commands_never_load_torch(model, tmp_path):
    Image.new("RGB", (60, 60)).save(tmp_path / "a.png")
    (tmp_path / "data.json").write_text(json.dumps([chat("<image>Q", "A", ["a.png"])]))
    commands = [
        "import sharegpt data.json --out r",
        "curate r --out c",
        f"pack c --out s --model {model}",
        "unpack s --out u",
        "inspect u",
        "inspect s --json",
    ]
    script = f"""
import sys
from megatron_gui.cli.main import app
for command in {commands}:
    app(command.split(), standalone_mode=False)
assert not {{"torch", "transformers"}} & set(sys.modules)
"""
    output = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True, check=True
    ).stdout
    assert json.loads(output[output.index("{") :]).keys() >= {
        "packs",
        "samples",
        "tokens",
        "computed_tokens",
        "fill",
        "rejected",
    }


def test_pack_shows_rejects_and_fails_above_the_share(model, tmp_path):
    Image.new("RGB", (60, 60)).save(tmp_path / "a.png")
    (tmp_path / "r.jsonl").write_text("\n".join(map(json.dumps, [screen(), screen(point=(30, 30)), screen("h")])))
    command = ["pack", tmp_path / "r.jsonl", "--out", tmp_path / "s", "--model", model]
    strict, lenient = cli(*command), cli(*command, "--max-rejected", "0.5")
    assert (strict.returncode, lenient.returncode) == (2, 0)
    assert "r.jsonl:2: elements.0.point.0: 30 is off the screen" in lenient.stderr
    assert "1 of 3 records were rejected" in strict.stderr and "Traceback" not in strict.stderr


def test_three_paths_and_a_length_are_enough(model, shards, tmp_path):
    data, run = shutil.copytree(shards, tmp_path / "数据 (1), it's"), tmp_path / "a=b"
    result = cli("train", f"model.path={model}", f"data.path={data}", f"run.dir={run}", "train.tokens=1e4")
    assert result.returncode == 0, result.stderr
    assert "images decoded by" in result.stdout and list(run.glob("wandb/offline-run-*/*.wandb"))
    rows = metrics(run)
    assert rows[-2]["total_tokens"] < 1e4 <= rows[-1]["total_tokens"] == sum(row["tokens"] for row in rows)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ("train.steps=1 parallel.tp=8", "parallel.tp=1 or 2 or 4"),
        ("train.steps=1 parallel.pp=5", "use 1 to 4"),
        ("train.steps=1 parallel.pp=2 parallel.first_stage_layers=4", "no way to split 4 layers"),
        ("", "no length"),
        ("train.stepz=1", "stepz"),
        ("+train.stepz=1", "stepz"),
        ("train.steps=many", "many"),
        ("train.steps=1 optim.lr=-1", "optim.lr=-1.0 must be zero or more"),
        ("train.steps=1 objectives.traj=nan", "must be zero or more"),
        ("train.steps=1 train.precision=fp16", "not one of auto, fp32, bf16, fp8"),
        ("train.steps=1 train.precision=fp8", "Transformer Engine"),
        ("train.steps=1 data.weights=[1,2]", "each of the 1"),
        ("train.steps=1 data.skip_packs=[shard-000000-00099]", "no pack"),
        ("train.steps=1 lora.rank=2 lora.targets=[qproj]", "'qproj'"),
        ("train.steps=1 model.freeze_tower=true model.freeze_decoder=true", "no weight to train"),
        ("train.steps=1 model.path=/nowhere", "does not exist"),
        ("train.steps=1 data.path=/nowhere", "megatron-gui pack"),
        ("recipe=video2gui", "video2gui_pretrain"),
    ],
)
def test_what_cannot_work_is_refused_before_any_work(model, shards, tmp_path, settings, message):
    with pytest.raises(InputError, match=message):
        train(model, shards, tmp_path / "run", *settings.split())
    assert not (tmp_path / "run").exists()


def test_shards_of_another_tokenizer_are_refused_with_the_way_out(model, shards, tmp_path):
    other = shutil.copytree(model, tmp_path / "other")
    saved = json.loads((other / "tokenizer.json").read_text())
    vocabulary = saved["model"]["vocab"]
    vocabulary["a"], vocabulary["b"] = vocabulary["b"], vocabulary["a"]
    (other / "tokenizer.json").write_text(json.dumps(saved))
    result = cli("train", *overrides(other, shards, tmp_path / "run", "train.steps=1"))
    assert result.returncode == 2 and f"megatron-gui pack ... --model {other}" in result.stderr
    assert not (tmp_path / "run").exists()


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    cli("init", folder := tmp_path_factory.mktemp("tiny"), "--preset", "tiny", check=True)
    return folder


@pytest.mark.parametrize("recipe", sorted(path.stem for path in (CONF / "recipe").iterdir()))
def test_every_recipe_trains_the_tiny_preset(tiny, shards, tmp_path, recipe):
    rows = train(tiny, shards, tmp_path, f"recipe={recipe}", "train.steps=2", "train.global_batch=4")
    assert len(rows) == 2 and all(row["grad_norm"] > 0 for row in rows)


def test_a_named_model_replaces_the_recipes_and_a_path_replaces_both():
    def path(*more):
        return load_config(["recipe=video2gui_pretrain", "data.path=d", "run.dir=r", *more]).model.path

    assert [path(), path("model=mimo_vl_7b"), path("model.path=m", "model=mimo_vl_7b"), path("recipe=tongui")] == [
        "Qwen/Qwen2.5-VL-7B-Instruct",
        "XiaomiMiMo/MiMo-VL-7B-SFT",
        "m",
        "Qwen/Qwen2.5-VL-3B-Instruct",
    ]


def test_a_weighted_mixture_trains_on_both_sources(model, shards, tmp_path):
    (tmp_path / "r.jsonl").write_text(json.dumps(chat("Q", "A")))
    cli("pack", tmp_path / "r.jsonl", "--out", tmp_path / "s", "--model", model)
    rows = train(
        model,
        f"[{shards},{tmp_path / 's'}]",
        tmp_path / "run",
        "data.weights=[20,1]",
        "train.steps=6",
        "train.global_batch=1",
    )
    assert {row["tokens"] < 50 for row in rows} == {True, False}
