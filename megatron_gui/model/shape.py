"""Every size of a model, read from its own config.json."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from data_prep.errors import InputError, reason
from data_prep.records.jsonl import read_json
from data_prep.samples.model_folder import image_settings

Shapes = dict[str, tuple[int, ...]]

EMBEDDING, HEAD = "model.embed_tokens", "lm_head"
HEAD_CHUNK = 2048  # Rows of logits at a time. In fp32 they take 1.2 GiB with Qwen's vocabulary on one rank.
CLIP_MEAN, CLIP_STD = (0.48145466, 0.4578275, 0.40821073), (0.26862954, 0.26130258, 0.27577711)


class Frozen(BaseModel):
    """Defaults are those that Transformers gives to a key that config.json leaves out."""

    model_config = ConfigDict(frozen=True, populate_by_name=True)


class TowerShape(Frozen):
    depth: int = 32
    width: int = Field(3584, alias="hidden_size")
    ffn: int = Field(3420, alias="intermediate_size")
    heads: int = Field(16, alias="num_heads")
    patch: int = Field(14, alias="patch_size")
    frames: int = Field(2, alias="temporal_patch_size")
    merge: int = Field(2, alias="spatial_merge_size")
    window_pixels: int = Field(112, alias="window_size")
    full_blocks: tuple[int, ...] = Field((7, 15, 23, 31), alias="fullatt_block_indexes")
    rope_theta: float = 10_000.0
    hidden_act: Literal["silu"] = "silu"

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def patches_per_token(self) -> int:
        return self.merge**2

    @property
    def window(self) -> int:
        """A window's side, in tokens."""
        return self.window_pixels // self.patch // self.merge

    @property
    def padded_ffn(self) -> int:
        """3,420 is no multiple of 8, and fast matrix kernels need that. The extra units are zero and stay zero."""
        return -(-self.ffn // 64) * 64 if self.ffn % 8 else self.ffn


class DecoderShape(Frozen):
    layers: int = Field(alias="num_hidden_layers")
    width: int = Field(alias="hidden_size")
    ffn: int = Field(alias="intermediate_size")
    heads: int = Field(alias="num_attention_heads")
    kv_heads: int = Field(8, alias="num_key_value_heads")
    vocab: int = Field(152_064, alias="vocab_size")
    eps: float = Field(1e-5, alias="rms_norm_eps")
    rope_theta: float = 1_000_000.0
    mrope_section: tuple[int, int, int] = (16, 24, 24)
    # Anything else here is another model, which we would train wrongly.
    rope_type: Literal["default"] = "default"
    hidden_act: Literal["silu"] = "silu"
    use_sliding_window: Literal[False, None] = False

    @property
    def head_size(self) -> int:
        return self.width // self.heads

    @property
    def kv_width(self) -> int:
        return self.kv_heads * self.head_size


class Pixels(Frozen):
    mean: tuple[float, float, float] = Field(CLIP_MEAN, alias="image_mean")
    std: tuple[float, float, float] = Field(CLIP_STD, alias="image_std")
    rescale: float = Field(1 / 255, alias="rescale_factor")
    resample: Literal[3] = 3  # Bicubic.
    do_normalize: Literal[True] = True
    do_rescale: Literal[True] = True


class ModelShape(Frozen):
    tower: TowerShape
    decoder: DecoderShape
    pixels: Pixels = Pixels()
    tied: bool = False

    @classmethod
    def read(cls, folder: Path) -> "ModelShape":
        config = read_json(folder / "config.json")
        if (kind := config.get("model_type")) != "qwen2_5_vl":
            raise InputError(f"{folder} holds a {kind} model; only qwen2_5_vl (Qwen2.5-VL, MiMo-VL) can be trained")
        if config.get("quantization_config"):
            raise InputError(f"{folder} is quantized; train from the bf16 model that it was made from")
        try:
            return cls.of_config(config, image_settings(folder))
        except ValidationError as error:
            raise InputError(f"{folder} describes a model that cannot be trained here: {reason(error)}") from error

    @classmethod
    def of_config(cls, config: dict[str, Any], pixels: dict[str, Any]) -> "ModelShape":
        """Published models keep the decoder's keys at the top level; Transformers now saves them in `text_config`."""
        text = config.get("text_config") or config
        tied = bool(config.get("tie_word_embeddings") or text.get("tie_word_embeddings"))
        tower = _with_rope(config.get("vision_config") or {})
        return cls.model_validate({"tower": tower, "decoder": _with_rope(text), "pixels": pixels, "tied": tied})

    def tensors(self) -> Shapes:
        """Every weight, by its name in published checkpoints."""
        return dict([*self._tower_tensors(), *self._decoder_tensors()])

    def _tower_tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        tower, merged = self.tower, self.tower.width * self.tower.patches_per_token
        yield "visual.patch_embed.proj.weight", (tower.width, 3, tower.frames, tower.patch, tower.patch)
        for block in (f"visual.blocks.{number}" for number in range(tower.depth)):
            yield from ((f"{block}.{norm}.weight", (tower.width,)) for norm in ("norm1", "norm2"))
            yield from _linear(f"{block}.attn.qkv", 3 * tower.width, tower.width, bias=True)
            yield from _linear(f"{block}.attn.proj", tower.width, tower.width, bias=True)
            yield from _mlp(block, tower.ffn, tower.width, bias=True)
        yield "visual.merger.ln_q.weight", (tower.width,)
        yield from _linear("visual.merger.mlp.0", merged, merged, bias=True)
        yield from _linear("visual.merger.mlp.2", self.decoder.width, merged, bias=True)

    def _decoder_tensors(self) -> Iterator[tuple[str, tuple[int, ...]]]:
        width, kv_width = self.decoder.width, self.decoder.kv_width
        yield from _linear(EMBEDDING, self.decoder.vocab, width)
        for layer in (f"model.layers.{number}" for number in range(self.decoder.layers)):
            yield from ((f"{layer}.{norm}_layernorm.weight", (width,)) for norm in ("input", "post_attention"))
            for name, rows in (("q", width), ("k", kv_width), ("v", kv_width), ("o", width)):
                yield from _linear(f"{layer}.self_attn.{name}_proj", rows, width, bias=name != "o")
            yield from _mlp(layer, self.decoder.ffn, width, bias=False)
        yield "model.norm.weight", (width,)
        if not self.tied:
            yield from _linear(HEAD, self.decoder.vocab, width)


def _with_rope(config: dict[str, Any]) -> dict[str, Any]:
    rope = config.get("rope_scaling") or config.get("rope_parameters") or {}
    kind = rope.get("rope_type") or rope.get("type", "default")
    return {**config, **rope, "rope_type": "default" if kind == "mrope" else kind}


def _linear(name: str, rows: int, columns: int, bias: bool = False) -> Iterator[tuple[str, tuple[int, ...]]]:
    yield f"{name}.weight", (rows, columns)
    if bias:
        yield f"{name}.bias", (rows,)


def _mlp(block: str, ffn: int, width: int, bias: bool) -> Iterator[tuple[str, tuple[int, ...]]]:
    yield from _linear(f"{block}.mlp.gate_proj", ffn, width, bias)
    yield from _linear(f"{block}.mlp.up_proj", ffn, width, bias)
    yield from _linear(f"{block}.mlp.down_proj", width, ffn, bias)
