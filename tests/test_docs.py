"""The guides are run. Every other command of the manual is parsed by the real parsers, and every link is followed."""

import json
import re
import shlex

import pytest
import typer

from megatron_gui.cli.main import app
from megatron_gui.training.config import load_config
from tests.datasets import save
from tests.docs import PAGES, ROOT, follow, script
from tests.models import metrics

JOBS = {"pretrain": ["train", "recipe=video2gui_pretrain"], "posttrain": ["train", "recipe=video2gui_posttrain"]}
JOBS |= {"prepare": [], "eval": ["eval", "--model"]}


def commands(page):
    for line in script(page.read_text()).splitlines():
        if found := re.search(rf"(?:megatron-gui|launch/({'|'.join(JOBS)})\.sbatch) ([^)]*)", line):
            yield JOBS.get(found[1], []) + shlex.split(found[2], comments=True)


@pytest.mark.parametrize("words", [words for page in PAGES for words in commands(page)], ids=" ".join)
def test_a_command_parses(words):
    name, *arguments = words
    given = typer.main.get_command(app).commands[name].make_context(name, arguments).params
    if name in ("train", "plan"):
        assert load_config(["run.dir=unused", *given["overrides"]]).model.path


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", page.read_text())
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_tools_exist(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists() and (not anchor or anchor in anchors(target)), (name, anchor)
    for name in re.findall(r"\btools[./]\w+", page.read_text()):
        path = ROOT / name.replace(".", "/")
        assert path.is_dir() or path.with_suffix(".py").exists(), name


def sharegpt(folder):
    turns = [{"from": "human", "value": "<image>Which colour?"}, {"from": "gpt", "value": "Red."}]
    save(folder, {"data.json": [{"conversations": turns, "images": ["a.png"]}] * 3, "a.png": None})


@pytest.mark.long
def test_the_readme(model, tmp_path):
    sharegpt(tmp_path)
    follow("README.md", "With your own data", tmp_path, model)
    assert (tmp_path / "models/first/config.json").exists()


@pytest.mark.long
def test_the_lora_guide(model, tmp_path):
    sharegpt(tmp_path)
    follow("docs/guides.md", "LoRA", tmp_path, model)
    assert json.loads((tmp_path / "models/adapter/adapter_config.json").read_text())["r"] == 16
    assert metrics(tmp_path / "runs/lora")[-1]["loss_chat"] < metrics(tmp_path / "runs/lora")[0]["loss_chat"]


@pytest.mark.long
def test_the_recordings_guide(model, tmp_path):
    pytest.importorskip("rapidocr")
    from tests.recordings import make_recording

    make_recording(tmp_path / "recordings/Tidy up the garden.mp4", 15)
    make_recording(tmp_path / "held-out/Print a letter.mp4", 8, seed=1)
    table = follow("docs/guides.md", "One application", tmp_path, model)
    assert "±" in table and metrics(tmp_path / "runs/app")[0]["loss_action"] > 0
