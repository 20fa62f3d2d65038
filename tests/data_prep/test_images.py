import io

import numpy as np
import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.records import images
from data_prep.records.images import read_plain

NOISE = np.random.RandomState(0).randint(0, 256, (40, 60, 3), np.uint8)


def plain_pixels(path):
    image = Image.open(io.BytesIO(read_plain(path).content))
    assert image.mode == "RGB" and not image.getexif()
    return np.asarray(image)


@pytest.mark.parametrize(("name", "mode"), [("a.png", "RGB"), ("a.jpg", "RGB"), ("opaque.png", "RGBA")])
def test_ordinary_bytes_are_untouched(tmp_path, name, mode):
    Image.fromarray(NOISE).convert(mode).save(tmp_path / name)
    assert read_plain(tmp_path / name).content == (tmp_path / name).read_bytes()


@pytest.mark.parametrize(
    ("name", "mode", "colour", "expected"),
    [
        ("a.png", "RGBA", (255, 0, 0, 0), (255, 255, 255)),
        ("a.png", "RGBA", (255, 0, 0, 128), (255, 127, 127)),
        ("a.png", "LA", (0, 128), (127, 127, 127)),
        ("a.png", "L", 90, (90, 90, 90)),
        ("a.png", "1", 1, (255, 255, 255)),
        ("a.png", "P", (10, 20, 30), (10, 20, 30)),
        ("a.png", "I;16", 0x8040, (128, 128, 128)),
        ("a.jpg", "CMYK", (255, 0, 0, 0), (0, 255, 255)),
        ("a.bmp", "RGB", (1, 2, 3), (1, 2, 3)),
    ],
)
def test_odd_images_follow_one_rule(tmp_path, name, mode, colour, expected):
    Image.new(mode, (8, 8), colour).save(tmp_path / name)
    assert tuple(plain_pixels(tmp_path / name)[4, 4]) == expected


def test_a_transparent_palette_entry_becomes_white(tmp_path):
    Image.new("P", (8, 8), (10, 20, 30)).save(tmp_path / "a.png", transparency=0)
    assert tuple(plain_pixels(tmp_path / "a.png")[0, 0]) == (255, 255, 255)


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_cut_file_is_damaged(tmp_path, name):
    Image.fromarray(NOISE).save(path := tmp_path / name)
    path.write_bytes(path.read_bytes()[:-300])
    with pytest.raises(InputError, match=f"{name} is damaged"):
        read_plain(path)


def test_a_flipped_bit_in_a_png_is_damage(tmp_path):
    Image.fromarray(NOISE).save(path := tmp_path / "a.png")
    content = bytearray(path.read_bytes())
    content[500] ^= 1
    path.write_bytes(content)
    with pytest.raises(InputError, match="damaged"):
        read_plain(path)


def test_too_many_pixels(tmp_path, monkeypatch):
    monkeypatch.setattr(images, "MAX_PIXELS", 2399)
    Image.fromarray(NOISE).save(tmp_path / "a.png")
    with pytest.raises(InputError, match="limit of 2,399"):
        read_plain(tmp_path / "a.png")
