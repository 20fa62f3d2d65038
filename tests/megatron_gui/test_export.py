import json
import shutil

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file, save_file

from data_prep.errors import InputError
from data_prep.records.geometry import Size
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.build import build_shards
from data_prep.shards.reader import Shards
from data_prep.shards.unpack import unpack
from megatron_gui.evaluation.policy import Policy, Question, Setup
from megatron_gui.model import hugging_face
from megatron_gui.model.hugging_face import loaded_name
from megatron_gui.training.export import export
from tests.models import state, train
from tools import reference

pytestmark = pytest.mark.parity


def tensors(folder):
    return {name: value for path in folder.glob("*.safetensors") for name, value in load_file(path).items()}


def rewritten(model, folder, change):
    shutil.copytree(model, folder)
    save_file(change(tensors(model)), folder / "model.safetensors")
    return folder


def resaved(model, folder):
    """As Transformers 5 saves: the new names, a nested config and processor, bf16, and several files."""
    reference.load_model(model, torch.bfloat16).save_pretrained(
        folder, max_shard_size="200KB", save_original_format=False
    )
    reference.AutoProcessor.from_pretrained(model).save_pretrained(folder)
    assert (
        "model.visual.merger.ln_q.weight" in tensors(folder) and "text_config" in (folder / "config.json").read_text()
    )
    return folder


@pytest.mark.parametrize("kind", ["published", "resaved", "tied", "tied with a stored head and a stranger"])
def test_import_then_export_returns_the_source(model, tied_model, shards, tmp_path, monkeypatch, kind):
    def more(found):
        return found | {"lm_head.weight": found["model.embed_tokens.weight"].clone(), "model.mtp.scale": torch.rand(3)}

    if kind == "resaved":
        source = resaved(model, tmp_path / "source")
    else:
        source = {"published": model, "tied": tied_model}.get(kind) or rewritten(tied_model, tmp_path / "source", more)
    train(source, shards, tmp_path / "run", "train.steps=0", "parallel.tp=2", "parallel.pp=2")
    monkeypatch.setattr(hugging_face, "FILE_BYTES", 400_000)
    export(tmp_path / "run", out := tmp_path / "out")
    torch.testing.assert_close(tensors(out), tensors(source), rtol=0, atol=0)
    assert (out / "config.json").read_bytes() == (source / "config.json").read_bytes()
    assert len({path.stat().st_mode for path in out.iterdir()}) == 1
    _, report = reference.Qwen2_5_VLForConditionalGeneration.from_pretrained(out, output_loading_info=True)
    assert not report["missing_keys"]


@pytest.mark.parametrize("layout", ["published", "resaved"])
def test_the_export_generates_and_resizes_as_training_did(model, shards, tmp_path, layout):
    source = model if layout == "published" else resaved(model, tmp_path / "source")
    build_shards([shards.parent / "records"], tmp_path / "shards", str(source), 512, max_image_tokens=12)
    rows = train(source, tmp_path / "shards", tmp_path / "run", "train.steps=1")
    export(tmp_path / "run", out := tmp_path / "out")
    processor, rule = reference.AutoProcessor.from_pretrained(out), Shards(tmp_path / "shards").manifest.resize
    for size in (Size(1920, 1080), Size(20, 20), Size(333, 777), Size(98, 70)):
        grid = processor.image_processor(images=[Image.new("RGB", size)])["image_grid_thw"][0]
        assert (grid[2] * 14, grid[1] * 14) == rule.resized(size)

    screen, policy = Image.effect_noise((300, 200), 90).convert("RGB"), Policy.load(Setup(str(out), max_new_tokens=5))
    user = {"role": "user", "content": [{"type": "image"}, {"type": "text", "text": "Locate: it"}]}
    text = processor.apply_chat_template(
        [{"role": "system", "content": policy.dialect.system(Size(*screen.size))}, user],
        add_generation_prompt=True,
    )
    inputs = processor(text=[text], images=[screen], return_tensors="pt")
    reply = reference.load_model(out, "auto").eval().generate(**inputs, max_new_tokens=5)[0, -5:]
    assert next(policy.answer([Question("it", screen, grounding=True)])).reply == ChatTokenizer(out).decode_text(
        reply.tolist()
    )
    recorded = json.loads((out / "megatron_gui.json").read_text())
    assert (recorded["dialect"], recorded["step"], recorded["tokens"]) == ("video2gui", 1, rows[0]["tokens"])
    with pytest.raises(InputError, match="not empty"):
        export(tmp_path / "run", out)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda found: {k: v for k, v in found.items() if k != "model.norm.weight"}, "model.norm.weight is missing"),
        (lambda found: found | {"lm_head.weight": torch.zeros(3, 96)}, r"lm_head.weight has shape \(3, 96\)"),
    ],
)
def test_a_missing_or_misshapen_weight_is_fatal(model, shards, tmp_path, change, message):
    with pytest.raises(InputError, match=message):
        train(rewritten(model, tmp_path / "source", change), shards, tmp_path / "run", "train.steps=1")


def test_updates_are_adamw_with_a_rate_for_each_part_and_no_decay_on_vectors(model, shards, tmp_path):
    settings = [
        "train.epochs=3",
        f"train.global_batch={len(Shards(shards))}",
        "optim.schedule=constant",
        "optim.eps=1e-4",
    ]
    rows = train(
        model, shards, tmp_path / "run", *settings, "optim.lr=1e-3", "optim.tower_lr=3e-3", "optim.weight_decay=2"
    )
    unpack(shards, tmp_path)
    theirs, encode, samples = (
        reference.load_model(model),
        reference.Encoder(model, tmp_path),
        reference.read_samples(tmp_path),
    )
    weights = {name: theirs.get_parameter(loaded_name(name)) for name in tensors(model)}
    groups = [
        {"params": [w], "lr": 3e-3 if "visual" in n else 1e-3, "weight_decay": 2 * (w.ndim > 1)}
        for n, w in weights.items()
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=1e-4)
    for row in rows:
        losses, gradients = reference.loss_and_gradients(theirs, encode, samples, {})
        for name, weight in weights.items():
            weight.grad = gradients[name]
        assert torch.nn.utils.clip_grad_norm_(weights.values(), 1.0) > 1
        optimizer.step()
        assert row["loss"] == pytest.approx(losses["loss"], 1e-5)
    torch.testing.assert_close(
        state(tmp_path / "run"), {n: w.detach() for n, w in weights.items()}, atol=2e-6, rtol=1e-5
    )


LORA = ["lora.rank=4", "lora.alpha=8", "lora.targets=[k_proj,v_proj,o_proj,gate_proj,up_proj,down_proj,attn.proj]"]


def test_lora_is_pefts_at_any_layout_merged_or_not(model, shards, tmp_path):
    from peft import PeftModel

    settings = [*LORA, f"train.global_batch={len(Shards(shards))}", "optim.lr=1e-2", "optim.schedule=constant"]
    expected = train(model, shards, tmp_path / "one", *settings, "train.steps=3")
    rows = train(
        model,
        shards,
        run := tmp_path / "four",
        *settings,
        "train.steps=2",
        "parallel.tp=2",
        "parallel.pp=2",
        "recompute.decoder=2",
    )
    assert [row["grad_norm"] for row in rows] == pytest.approx([row["grad_norm"] for row in expected[:2]], 1e-4)
    export(run, tmp_path / "adapter", adapter=True)
    export(run, tmp_path / "merged")

    unpack(shards, tmp_path)
    adapted = PeftModel.from_pretrained(reference.load_model(model), tmp_path / "adapter", is_trainable=True)
    encode, samples = reference.Encoder(model, tmp_path), reference.read_samples(tmp_path)
    losses, gradients = reference.loss_and_gradients(adapted, encode, samples, {})
    norm = torch.nn.utils.get_total_norm(gradients.values()).item()
    assert (losses["loss"], norm) == pytest.approx((expected[2]["loss"], expected[2]["grad_norm"]), 1e-4)
    inputs = encode(next(sample for sample in samples if sample.images))
    logits = [
        network(**inputs).logits
        for network in (adapted, reference.load_model(tmp_path / "merged"), reference.load_model(model))
    ]
    print(f"merged and PEFT logits differ by {(logits[0] - logits[1]).abs().max():.1e}")
    torch.testing.assert_close(logits[0], logits[1], atol=1e-5, rtol=1e-4)
    assert (logits[0] - logits[2]).abs().max() > 0.1
