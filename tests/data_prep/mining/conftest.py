import os
import subprocess
import sys
from pathlib import Path

import pytest

os.environ.update(NO_GCE_CHECK="true")
for package in ("av", "cv2", "google.genai", "openai", "yt_dlp", "bs4", "protego"):
    pytest.importorskip(package)

from data_prep.mining.annotators import ledger, service  # noqa: E402
from tests.mining import KEY  # noqa: E402
from tests.recordings import make_recording  # noqa: E402


@pytest.fixture(autouse=True)
def dummy_keys(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", KEY)
    for name in ("GOOGLE_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name, raising=False)


@pytest.fixture(scope="session")
def short(tmp_path_factory):
    """Forty seconds, with three tasks or so."""
    return make_recording(tmp_path_factory.mktemp("short") / "short.mp4", 40, seed=3, size=(480, 270))


@pytest.fixture(scope="session")
def hub_model():
    """The folder of a public model. Tests run offline, so another process fetches it, or the test is skipped."""

    def fetch(name):
        code = (
            "import sys, huggingface_hub as hub; print(hub.snapshot_download(sys.argv[1], allow_patterns=sys.argv[2:]))"
        )
        command = [sys.executable, "-c", code, name, "*.json", "*.txt", "model.safetensors"]
        done = subprocess.run(command, env=os.environ | {"HF_HUB_OFFLINE": "0"}, capture_output=True, text=True)
        if done.returncode:
            pytest.skip(f"{name} cannot be downloaded")
        return Path(done.stdout.splitlines()[-1])

    return fetch


@pytest.fixture
def fake_clock(monkeypatch):
    """Time that passes only by sleeping."""

    class Clock:
        now = 1e9

        def time(self):
            return self.now

        def sleep(self, seconds):
            self.now += seconds

    shared = Clock()
    for module in (service, ledger):
        monkeypatch.setattr(module, "time", shared)
    return shared
