"""Servers that are not ours."""

import os
import shutil
import subprocess
import sys
import urllib.request
from contextlib import suppress
from pathlib import Path

import pytest

from data_prep.jobs.runner import Runner
from data_prep.mining import run
from data_prep.mining.settings import load_settings
from tests.mining import reasons
from tests.processes import free_port, wait_for
from tests.recordings import make_recording

SMALL_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"


def answers(url):
    with suppress(OSError), urllib.request.urlopen(url, timeout=5):
        return True


@pytest.mark.long
def test_a_real_small_models_poor_answers_are_counted(tmp_path, hub_model):
    pytest.importorskip("uvicorn")
    folder, port = hub_model(SMALL_MODEL), free_port()
    made = make_recording(tmp_path / "a.mp4", 5, size=(320, 180), pauses=False)
    # Without tiling, a frame is one pass through the tower and not seventeen.
    (local := tmp_path / "model").mkdir()
    for path in folder.iterdir():
        (local / path.name).symlink_to(path.resolve())
    (local / "preprocessor_config.json").unlink()
    settings = (folder / "preprocessor_config.json").read_text()
    (local / "preprocessor_config.json").write_text(
        settings.replace('"do_image_splitting": true', '"do_image_splitting": false')
    )
    command = [
        Path(sys.executable).with_name("transformers"),
        "serve",
        local,
        "--host",
        "127.0.0.1",
        "--port",
        str(port),
    ]
    with subprocess.Popen([*command, "--device", "cpu", "--dtype", "float32"]) as process:
        try:
            wait_for(lambda: process.poll() is not None or answers(f"http://127.0.0.1:{port}/health"), 300, 0.2)
            small = {"backend": "openai", "url": f"http://127.0.0.1:{port}/v1", "model": str(local)}
            small |= {"max_output_tokens": 12, "fps": 0.1, "concurrency": 1}
            settings = load_settings(annotators={"default": small})
            summary = run.mine([made.path], tmp_path / "out", "video2gui", settings, Runner(1)).summary()
        finally:
            process.kill()
    assert summary["stages"]["quality"]["requests"] == 2 and summary["stages"]["quality"]["output_tokens"]
    assert (summary["failed"], summary["rejected"], summary["records"]) == (1, 1, 0)
    assert "quality: no usable reply" in reasons(tmp_path / "out")[0]


@pytest.mark.skipif(not shutil.which("curl"), reason="needs curl")
def test_the_serving_script_publishes_settings_while_its_server_lives(tmp_path):
    """vLLM needs a GPU, so a web server with a /health page stands in for it."""
    (tmp_path / "health").touch()
    (vllm := tmp_path / "vllm").write_text(
        f'#!/bin/sh\necho "$@" >arguments\nexec {sys.executable} -m http.server --bind "$4" "$6"\n'
    )
    vllm.chmod(0o755)
    place = {"VLLM": str(vllm), "HOST": "127.0.0.1", "PORT": str(free_port()), "SLURM_JOB_ID": "7"}
    script = Path(__file__).parents[3] / "launch/serve.sbatch"
    environment = os.environ | place | {"SLURM_SUBMIT_DIR": str(tmp_path)}
    with subprocess.Popen(["bash", script, "org/it's", "--seed", "1"], cwd=tmp_path, env=environment) as job:
        try:
            wait_for(lambda: job.poll() is not None or (tmp_path / "serve-7.yaml").exists())
            annotator = load_settings(tmp_path / "serve-7.yaml").annotator("extract")
            assert (annotator.model, annotator.url) == ("org/it's", f"http://127.0.0.1:{place['PORT']}/v1")
            assert (tmp_path / "serve-7.key").stat().st_mode & 0o077 == 0
            arguments = (tmp_path / "arguments").read_text()
            assert arguments.endswith("--seed 1\n") and (tmp_path / "serve-7.key").read_text().strip() not in arguments
        finally:
            job.terminate()
    assert not list(tmp_path.glob("serve-7.*"))
    wait_for(lambda: not answers(annotator.url.replace("v1", "health")))
