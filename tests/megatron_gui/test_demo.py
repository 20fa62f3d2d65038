import json

import pytest
from PIL import Image

from data_prep.records.geometry import Box
from megatron_gui.demo.run import EPISODES
from megatron_gui.demo.scoring import Episode, best_blind_click, score
from tests.processes import cli


def test_the_best_blind_click_is_in_the_most_buttons():
    boxes = [Box(0, 0, 0.5, 0.5), Box(0.4, 0.4, 0.6, 0.6), Box(0.45, 0.1, 0.9, 0.45), Box(0.7, 0.7, 1, 1)]
    episodes = [Episode("", Image.new("RGB", (40, 40)), box) for box in boxes]
    assert score(episodes, [best_blind_click(episodes)] * 4) == 0.75
    assert score(episodes, [None] * 4) == 0


@pytest.mark.long
def test_the_demo_learns_to_click_on_screens_it_never_saw(tmp_path):
    result = cli("demo", "--out", tmp_path)
    assert result.returncode == 0, result.stderr
    scores = json.loads((tmp_path / "scores.json").read_text())
    assert scores["trained model"] >= 0.9 > scores["best blind click"] > scores["untrained model"]
    assert "DP2" in result.stdout and (tmp_path / "clicks.png").exists() and EPISODES.stat().st_size <= 3e6
    train, test = (
        {
            (tmp_path / "records" / json.loads(line)["steps"][0]["image"]).read_bytes()
            for line in (tmp_path / "records" / name).open()
        }
        for name in ("train.jsonl", "test.jsonl")
    )
    assert not train & test
