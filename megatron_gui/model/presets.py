"""`init`: small Qwen2.5-VL folders with random weights, laid out as the published ones are."""

import math
import shutil
import zlib
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import torch
from tokenizers import Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from torch import Tensor

from data_prep.errors import InputError
from data_prep.jobs.atomic import new_folder, write_json
from data_prep.records.actions import PARAMETERS, Action
from data_prep.records.geometry import Point, Size
from data_prep.samples.dialects import DEFAULT_DIALECT, get_dialect
from data_prep.samples.tokens import CONTROL_TOKENS, QWEN_SPLIT
from megatron_gui.model.hugging_face import TensorInfo, write_weights
from megatron_gui.model.shape import CLIP_MEAN, CLIP_STD, EMBEDDING, ModelShape

HERE = Path(__file__).parent


class Preset(NamedTuple):
    decoder: dict[str, Any]
    tower: dict[str, Any]
    pixels: dict[str, Any]
    dtype: str = "F32"


def decoder_config(
    layers: int, width: int, ffn: int, heads: tuple[int, int], vocab: int, sections: list[int], theta: float = 1e6
) -> dict[str, Any]:
    return {
        "num_hidden_layers": layers,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_attention_heads": heads[0],
        "num_key_value_heads": heads[1],
        "vocab_size": vocab,
        "rope_theta": theta,
        "rope_scaling": {"type": "mrope", "mrope_section": sections},
    }


def tower_config(depth: int, width: int, ffn: int, heads: int, full: list[int]) -> dict[str, Any]:
    return {
        "depth": depth,
        "hidden_size": width,
        "intermediate_size": ffn,
        "num_heads": heads,
        "fullatt_block_indexes": full,
    }


QWEN_PIXELS = {"image_mean": CLIP_MEAN, "image_std": CLIP_STD, "min_pixels": 3136, "max_pixels": 12_845_056}
# For learning from nothing in minutes: white pixels become zero, and the rotary angles suit small screens.
SMALL_PIXELS = QWEN_PIXELS | {"image_mean": [1.0] * 3, "image_std": [0.25] * 3, "max_pixels": 256 * 28 * 28}
PRESETS = {
    "tiny": Preset(
        decoder_config(2, 128, 256, (4, 2), 640, [2, 7, 7], theta=30.0),
        tower_config(2, 32, 64, 2, full=[1]),
        SMALL_PIXELS,
    ),
    # For several tasks at once, with prompts of several lengths.
    "small": Preset(
        decoder_config(3, 128, 256, (2, 2), 640, [2, 10, 20], theta=100.0),
        tower_config(2, 96, 192, 3, full=[1]),
        SMALL_PIXELS,
    ),
    # The 7B's proportions between tower, decoder and head.
    "bench": Preset(
        decoder_config(8, 512, 2704, (8, 2), 6400, [8, 12, 12]),
        tower_config(8, 192, 512, 4, full=[7]),
        QWEN_PIXELS | {"max_pixels": 400 * 28 * 28},
    ),
}


def random_tensor(name: str, size: tuple[int, ...], seed: int, device: torch.device | str = "cpu") -> Tensor:
    """Scaled so that every layer keeps its input's size. Each tensor has a seed of its own."""
    generator = torch.Generator(device).manual_seed(zlib.crc32(f"{seed}/{name}".encode()))
    noise = torch.randn(size, generator=generator, device=device)
    if len(size) == 1:
        return noise * 0.02 + name.endswith(".weight")
    return noise.mul_(0.2 if name.startswith(EMBEDDING) else 0.5 / math.sqrt(math.prod(size[1:])))


def init_model(out: Path, preset: Preset | str, seed: int = 0, device: str = "cpu") -> None:
    if isinstance(preset, str):
        if preset not in PRESETS:
            raise InputError(f"unknown preset {preset!r}; choose from {', '.join(PRESETS)}")
        preset = PRESETS[preset]
    tokenizer = _small_tokenizer()
    ids = {name.strip("<|>"): tokenizer.token_to_id(name) for name in (*CONTROL_TOKENS, *_OTHER_TOKENS)}
    assert tokenizer.get_vocab_size() <= preset.decoder["vocab_size"]
    stops = {"bos_token_id": ids["endoftext"], "eos_token_id": ids["im_end"]}
    config = {
        "architectures": ["Qwen2_5_VLForConditionalGeneration"],
        "model_type": "qwen2_5_vl",
        "torch_dtype": {"F32": "float32", "BF16": "bfloat16"}[preset.dtype],
        "rms_norm_eps": 1e-6,
        "max_position_embeddings": 128_000,
        "tie_word_embeddings": False,
        **preset.decoder,
        **stops,
        **{f"{name}_token_id": ids[name] for name in ("vision_start", "vision_end")},
        **{f"{name}_token_id": ids[f"{name}_pad"] for name in ("image", "video")},
        "vision_config": {**preset.tower, "out_hidden_size": preset.decoder["hidden_size"]},
    }
    processor = {"processor_class": "Qwen2_5_VLProcessor"}
    patches = {
        "image_processor_type": "Qwen2VLImageProcessor",
        "patch_size": 14,
        "temporal_patch_size": 2,
        "merge_size": 2,
    }
    tokens = {"tokenizer_class": "Qwen2Tokenizer", "eos_token": "<|im_end|>", "pad_token": "<|endoftext|>"}
    with new_folder(out) as folder:
        write_json(folder / "config.json", config)
        write_json(folder / "generation_config.json", stops | {"pad_token_id": ids["endoftext"]})
        write_json(folder / "preprocessor_config.json", processor | patches | preset.pixels)
        write_json(folder / "tokenizer_config.json", processor | tokens)
        tokenizer.save(str(folder / "tokenizer.json"))
        shutil.copyfile(HERE / "chat_template.jinja", folder / "chat_template.jinja")
        inventory = {name: TensorInfo(preset.dtype, size) for name, size in ModelShape.read(folder).tensors().items()}
        write_weights(folder, inventory, partial(random_tensor, seed=seed, device=device))


_OTHER_TOKENS = ("<|endoftext|>", "<|video_pad|>")


def _small_tokenizer() -> Tokenizer:
    """Byte-level, so it takes any text, with merges for the default dialect's syntax and some everyday words."""
    texts = (HERE / "preset_words.txt").read_text(encoding="utf-8").splitlines()
    texts += [f'"{word}"' for name, (required, _) in PARAMETERS.items() for word in (name, *sorted(required))]
    point, size = Point(0.5, 0.5), Size(100, 100)
    dialect = get_dialect(DEFAULT_DIALECT)
    click = dialect.render_action(Action(type="click", point=point), size)
    texts += [dialect.system(size), dialect.ask_point("the"), dialect.ask_action("Click", [click, click])]
    texts.append(dialect.render_point(point, "the", size))
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    # Transformers rebuilds every Qwen tokenizer with this pattern, so the file must have the same one.
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(QWEN_SPLIT), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(initial_alphabet=alphabet, show_progress=False))
    tokenizer.add_special_tokens([*CONTROL_TOKENS, *_OTHER_TOKENS])
    return tokenizer
