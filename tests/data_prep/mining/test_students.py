"""Students of the papers' architectures, tiny and with random weights, on tasks that they can learn in seconds."""

import io
import json
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import product

import av
import numpy as np
import pytest
import transformers
from PIL import Image

from data_prep.errors import InputError
from data_prep.mining.filters import students
from data_prep.mining.filters.distill import Recipe, _ranks, distill
from data_prep.mining.filters.labels import label
from data_prep.mining.filters.quality import DIMENSIONS
from tests.mining import filtered, mine, settings_for
from tools.log_annotator import LogAnnotator
from tools.loopback import Loopback

pytest.importorskip("accelerate")
WORDS = ["cat", "song", "news", "trip", "food", "game", "open", "save"]


def write_table(path, count, seed):
    phrases = random.Random(seed).sample(list(product(WORDS, repeat=3)), count)
    titles = [" ".join(words) + " tutorial" * (number % 10 == 0) for number, words in enumerate(phrases)]
    path.write_text("".join(json.dumps({"id": f"{seed}{n:010d}", "title": t}) + "\n" for n, t in enumerate(titles)))
    return path


def test_a_metadata_student_replaces_its_teacher(tmp_path, model):
    tokenizer = transformers.AutoTokenizer.from_pretrained(model)
    shape = {"hidden_size": 32, "intermediate_size": 64, "num_attention_heads": 2, "num_key_value_heads": 2}
    config = transformers.Qwen2Config(vocab_size=len(tokenizer), num_hidden_layers=1, **shape)
    transformers.set_seed(0)
    for part in (transformers.Qwen2ForCausalLM(config), tokenizer):
        part.save_pretrained(tmp_path / "base")
    table = write_table(tmp_path / "a.jsonl", 400, 1)
    with Loopback(LogAnnotator([], [])) as server:
        for sample in (20, 120):
            assert label("metadata", [table], tmp_path / "l", settings_for(server), sample)["labels"] == sample
        assert len(server.answered) == 120
        report = distill("metadata", tmp_path / "l", tmp_path / "s", str(tmp_path / "base"), Recipe(3, 3e-3, 8, 0.25))
        assert report["held_out"] + report["trained_on"] == 120 and report["precision"] == report["recall"] == 1

        fresh = [write_table(tmp_path / "b.jsonl", 150, 2)]
        mine(fresh, tmp_path / "out", server, select_only=True, metadata={"student": str(tmp_path / "s")})
        assert len(server.answered) == 120
        (selected,) = (tmp_path / "out/selected").iterdir()
        assert ["tutorial" in line for line in selected.read_text().splitlines()] == [True] * 15
        untrained = mine(fresh, tmp_path / "no", server, select_only=True, metadata={"student": str(tmp_path / "base")})
    with pytest.raises(InputError, match="not a metadata student"):
        untrained.check(1)


def write_shade(path, level):
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", 1)
        stream.codec_context.width = stream.codec_context.height = 56
        frame = av.VideoFrame.from_image(Image.new("RGB", (56, 56), (level,) * 3))
        container.mux([*stream.encode(frame), *stream.encode()])


@pytest.mark.long
def test_a_quality_student_replaces_its_teacher(tmp_path, model, monkeypatch):
    monkeypatch.setattr(students, "FRAMES", 2)
    (videos := tmp_path / "videos").mkdir()
    for number in range(16):
        write_shade(videos / f"{'bright' if number % 2 else 'dark'}{number}.mp4", 200 * (number % 2) + 2 * number)

    def teacher(question):
        bright = np.mean(Image.open(io.BytesIO(question.images[0]))) > 128
        scores = {name: {"reasoning": "", "score": 5 if bright else 1 + place} for place, name in enumerate(DIMENSIONS)}
        return {"scores": scores, "overall_summary": ""}

    with Loopback(teacher) as server:
        label("quality", [videos], tmp_path / "l", settings_for(server), 100)
        report = distill("quality", tmp_path / "l", tmp_path / "s", str(model), Recipe(8, 5e-3, 1, 0.25))
        assert report["agreement"] == 1 and min(report[name]["r2"] for name in DIMENSIONS) > 0.8
        mine([videos], tmp_path / "out", server, quality={"student": str(tmp_path / "s")})
    assert len(server.answered) == 16
    refused = [row["file"].rpartition("/")[2] for row in filtered(tmp_path / "out") if row["stage"] == "quality"]
    assert sorted(refused) == sorted(path.name for path in videos.glob("dark*"))


def make_omni(folder, model):
    names = {"image_token": "<|image_pad|>", "video_token": "<|video_pad|>", "audio_token": "<|AUDIO|>"}
    names |= {"vision_bos_token": "<|vision_start|>", "vision_eos_token": "<|vision_end|>"}
    names |= {"audio_bos_token": "<|audio_bos|>", "audio_eos_token": "<|audio_eos|>"}
    tokenizer, seeing = (
        transformers.AutoTokenizer.from_pretrained(model, extra_special_tokens=names),
        transformers.AutoProcessor.from_pretrained(model),
    )
    template = (
        "{% for part in messages[0].content %}{% if part.type == 'image' %}<|vision_start|><|image_pad|><|vision_end|>"
        "{% elif part.type == 'audio' %}<|audio_bos|><|AUDIO|><|audio_eos|>{% else %}{{ part.text }}{% endif %}"
        "{% endfor %}<|im_end|>"
    )
    hearing = transformers.WhisperFeatureExtractor(feature_size=16, chunk_length=2)
    parts = seeing.image_processor, seeing.video_processor, hearing, tokenizer
    transformers.Qwen2_5OmniProcessor(*parts, chat_template=template).save_pretrained(folder)
    ids, base = {name: tokenizer.convert_tokens_to_ids(t) for name, t in names.items()}, transformers.AutoConfig
    text, tower = (getattr(base.from_pretrained(model), part).to_dict() for part in ("text_config", "vision_config"))
    audio = {"num_mel_bins": 16, "encoder_layers": 1, "encoder_attention_heads": 2, "encoder_ffn_dim": 8, "d_model": 8}
    config = transformers.Qwen2_5OmniConfig(
        thinker_config={
            "text_config": {name: value for name, value in text.items() if name != "model_type"} | {"vocab_size": 700},
            "vision_config": {name: value for name, value in tower.items() if name != "model_type"},
            "audio_config": audio | {"output_dim": text["hidden_size"]},
            **{f"{kind}_token_index": ids[f"{kind}_token"] for kind in ("image", "video", "audio")},
            "vision_start_token_id": ids["vision_bos_token"],
            "audio_start_token_id": ids["audio_bos_token"],
        },
        enable_audio_output=False,
    )
    transformers.Qwen2_5OmniForConditionalGeneration(config).save_pretrained(folder)
    return folder


def test_omni_hears_and_a_batch_scores_as_its_members_do(tmp_path, model):
    import torch
    from safetensors.torch import load_file

    transformers.set_seed(0)
    student = students.QualityStudent(make_omni(tmp_path / "omni", model)).eval()
    stored = next(w for name, w in load_file(tmp_path / "omni/model.safetensors").items() if "embed_tokens" in name)
    assert torch.equal(student.model.get_input_embeddings().weight, stored)
    torch.nn.init.normal_(student.heads.weight, std=0.02)
    frames, tone = [Image.new("RGB", (56, 56), "red")], np.sin(np.arange(16_000, dtype=np.float32))
    openings = [students.Opening(frames, "<|image_pad|> the", sound) for sound in (None, tone, tone[::-1] ** 3)]
    alone = np.array([student.predict([item])[0] for item in openings])
    assert len(np.unique(alone[:, 0])) == 3
    student.save(tmp_path / "saved")
    again = students.QualityStudent(tmp_path / "saved").eval()
    assert again.predict(openings) == pytest.approx(alone, abs=1e-4)
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(again.score, openings)) == pytest.approx(alone, abs=1e-4)


def test_tied_ranks():
    assert _ranks(np.array([5, 1, 5, 3])).tolist() == [3, 0.5, 3, 1.5]
