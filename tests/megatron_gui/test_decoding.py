import io

import numpy as np
import pytest
import torch
from PIL import ExifTags, Image, ImageOps

from data_prep.records.geometry import Size
from data_prep.records.images import read_plain
from megatron_gui.loading.decoding import make_decoder
from tests.models import one_step_gradients, train
from tools.reference import relative_error


@pytest.fixture(params=["torchvision", "dali"])
def decoder(request):
    if request.param == "dali":
        pytest.importorskip("nvidia.dali")
    return make_decoder(request.param, 1, torch.device("cpu"))


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
@pytest.mark.parametrize("max_tokens", [4096, 400, 100])
def test_small_text_on_a_real_screenshot_is_as_the_processor_resizes_it(samples, decoder, format, max_tokens):
    from transformers import Qwen2VLImageProcessor

    encoded = io.BytesIO()
    Image.open(sorted((samples / "agentnetbench" / "images").iterdir())[1]).save(encoded, format)
    size = {"shortest_edge": 3136, "longest_edge": max_tokens * 28 * 28}
    processor = Qwen2VLImageProcessor(size=size, do_rescale=False, do_normalize=False)
    expected, ((_, rows, columns),) = processor([Image.open(encoded)], return_tensors="pt").values()
    (pixels,) = decoder([encoded.getvalue()], [Size(14 * int(columns), 14 * int(rows))])
    patches = pixels.view(rows // 2, 2, 14, columns // 2, 2, 14, 3).permute(0, 3, 1, 4, 6, 2, 5).reshape(-1, 3, 1, 196)
    error = (patches.float() - expected.view(-1, 3, 2, 196)).abs()
    print(f"{decoder.name} {format} {max_tokens}: mean {error.mean():.4f}, largest {error.max()}")
    assert error.max() <= (0 if decoder.name == "torchvision" else 3) and error.mean() < 0.05


@pytest.mark.parametrize("extension", ["jpg", "png"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_every_orientation_is_upright(decoder, tmp_path, extension, orientation):
    stored, exif = Image.new("RGB", (84, 56), "white"), Image.Exif()
    stored.paste("red", (0, 0, 32, 16))
    exif[ExifTags.Base.Orientation] = orientation
    stored.save(path := tmp_path / f"a.{extension}", exif=exif)
    upright, plain = ImageOps.exif_transpose(Image.open(path)), read_plain(path)
    assert plain.size == upright.size == ((56, 84) if orientation > 4 else (84, 56))
    assert np.abs(decoder([plain.content], [plain.size])[0].numpy().astype(int) - np.asarray(upright)).max() <= 1


def test_many_images_of_mixed_sizes_keep_their_order(decoder):
    images = []
    for shade in range(70):
        Image.new("RGBA", (30 + shade, 40), (shade, 0, 255, 255)).save(encoded := io.BytesIO(), "PNG")
        images.append(encoded.getvalue())
    sizes = [Size(28 * (1 + shade % 3), 56) for shade in range(70)]
    decoded = decoder(images, sizes)
    assert [(pixels.shape, pixels[5, 5].tolist()) for pixels in decoded] == [
        ((56, s.width, 3), [n, 0, 255]) for n, s in enumerate(sizes)
    ]


def test_training_with_dali_says_so_and_agrees(model, shards, tmp_path, capsys):
    pytest.importorskip("nvidia.dali")
    (row, found), (expected_row, expected) = (
        one_step_gradients(model, shards, tmp_path / name, f"data.decoder={name}") for name in ("auto", "torchvision")
    )
    assert "images decoded by DALI (CPU)" in capsys.readouterr().out
    worst = max(relative_error(found[name], expected[name]) for name in expected)
    print(f"DALI changes the loss by {abs(row['loss'] / expected_row['loss'] - 1):.1e} and gradients by {worst:.1e}")
    assert row["loss"] == pytest.approx(expected_row["loss"], 1e-4) and worst < 1e-2


def test_a_wrong_decoder_is_refused(model, shards, tmp_path, monkeypatch):
    from megatron_gui.loading.decoding import TorchvisionDecoder
    from megatron_gui.parallel.stopping import RunFailed

    right = TorchvisionDecoder._decode
    monkeypatch.setattr(TorchvisionDecoder, "_decode", staticmethod(lambda *image: right(*image).flip(-1)))
    with pytest.raises(RunFailed, match="decoded pixels are off"):
        train(model, shards, tmp_path, "train.steps=1")
