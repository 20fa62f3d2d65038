"""Coordinates in the text of ShareGPT rows."""

import pytest
from PIL import Image

from data_prep.records.images import to_png
from data_prep.records.rejects import read_rejects
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.build import build_shards
from data_prep.shards.reader import Shards
from tests.datasets import imported, save

# Under a limit of 50 tokens, the large image is seen at a quarter of its size, and the small one at 280x140.
SIZES = {"large.png": (1120, 560), "small.png": (275, 145)}


@pytest.fixture
def packed(model, tmp_path):
    def pack(*exchanges, **options):
        turns = [
            turn
            for _, reply in exchanges
            for turn in ({"from": "human", "value": "<image>Where?"}, {"from": "gpt", "value": reply})
        ]
        files = {name: to_png(Image.new("RGB", size)) for name, size in SIZES.items()}
        save(tmp_path / "in", files | {"data.json": [{"conversations": turns, "images": [e[0] for e in exchanges]}]})
        imported("sharegpt", tmp_path / "in", tmp_path / "records", options=options)
        build_shards([tmp_path / "records"], shards := tmp_path / "shards", str(model), max_image_tokens=50)
        if rejects := list(read_rejects(shards)):
            return rejects[0].reason
        ((sample,),) = (pack.samples() for pack in Shards(shards))
        return [ChatTokenizer(model).decode_text(sample.span.ids[a : b - 1]) for a, b in sample.supervised]

    return pack


@pytest.mark.parametrize(
    "form",
    [
        "click({}, {})",
        "click({},{}, clicks=20)",
        "pyautogui.click(x={}, y={}, clicks=20)",
        '{{"point_2d": [{}, {}], "label": "Box 40"}}',
        '{{"bbox_2d": [0, 0, {}, {}]}}',
        '{{"y": {1}, "x": {0}}}',
        "<|box_start|>(0,0),({},{})<|box_end|>",
        "<point>{} {}</point>",
        '<points x1="{}" y1="{}">Save</points>',
    ],
)
def test_pixels_follow_the_resize(packed, form):
    assert packed(("large.png", form.format(800, 100.4)), coordinates="pixels") == [form.format(200, 25)]


def test_content_as_a_list_of_parts(packed):
    reply = [{"type": "text", "text": "Click\nx=800\ny=100"}]
    assert packed(("large.png", reply), coordinates="pixels") == ["Click\nx=200\ny=25"]


def test_each_reply_is_about_the_last_image_shown(packed):
    found = packed(("large.png", "(220, 116)"), ("small.png", "(220, 116)"), coordinates="pixels")
    assert found == ["(55, 29)", "(224, 112)"]


def test_a_shrunken_image_needs_to_be_told_the_unit(packed):
    assert "resized from 1120x560 to 280x140. Import it with --set coordinates=" in packed(("large.png", "(800, 90)"))
    assert packed(("large.png", "(800, 90)"), coordinates="keep") == ["(800, 90)"]
    assert "900 is not a pixel of an image of 1120x560" in packed(("large.png", "(800, 900)"), coordinates="pixels")


@pytest.mark.parametrize(
    ("image", "reply"),
    [("small.png", "(220, 116)"), ("large.png", "(0.25, 1)"), ("large.png", "In 1999, 2000 [3] x = 5 (1, 2, 3).")],
)
def test_other_text_stays_as_written(packed, image, reply):
    assert packed((image, reply)) == [reply]
