"""The shapes of the published models, as their config.json files give them."""

from typing import Any

from megatron_gui.model.presets import QWEN_PIXELS, Preset, decoder_config, tower_config


def _config(
    layers: int, width: int, ffn: int, heads: tuple[int, int], vocab: int, tower_ffn: int, **more: Any
) -> dict[str, Any]:
    tower = tower_config(32, 1280, tower_ffn, 16, [7, 15, 23, 31]) | {"out_hidden_size": width}
    decoder = decoder_config(layers, width, ffn, heads, vocab, [16, 24, 24])
    return {"model_type": "qwen2_5_vl", "rms_norm_eps": 1e-6, **decoder, "vision_config": tower, **more}


QWEN_3B = _config(36, 2048, 11_008, (16, 2), 151_936, 3420, tie_word_embeddings=True)
QWEN_7B = _config(28, 3584, 18_944, (28, 4), 152_064, 3420)
MIMO_7B = _config(36, 4096, 11_008, (32, 8), 151_680, 3456, rms_norm_eps=1e-5, rope_theta=640_000.0)

# The 7B's real widths and vocabulary, with 4 decoder layers and 4 tower blocks: it fits one GPU.
SLICE_OF_7B = Preset(
    QWEN_7B | {"num_hidden_layers": 4},
    QWEN_7B["vision_config"] | {"depth": 4, "fullatt_block_indexes": [3]},
    QWEN_PIXELS | {"max_pixels": 4096 * 28 * 28},
    "BF16",
)
