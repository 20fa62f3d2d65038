"""The recorder on a real X display."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from data_prep.importers.run import import_dataset
from data_prep.records.jsonl import read_lines
from tools.recorder.desk import PROGRAMS


@pytest.mark.long
def test_a_demonstration_in_chromium_imports_as_its_script(tmp_path):
    pytest.importorskip("selenium")
    if (
        not all(map(shutil.which, (*PROGRAMS, "chromium", "chromedriver")))
        or not Path("/usr/share/icons/DMZ-White").exists()
    ):
        pytest.skip("the recorder's programs are not installed")
    command = [sys.executable, "-m", "tools.record", tmp_path / "in", "--seconds", "1", "--pauses", "0", "--fps", "15"]
    subprocess.run(command, check=True, cwd=Path(__file__).parents[3])
    [record] = (
        line.record() for line in read_lines(import_dataset("recording", tmp_path / "in", tmp_path / "out").path)
    )
    assert [step.action.type for step in record.steps] == ["click"] * 5 + ["finish"]
    assert [step.description for step in record.steps[::4]] == ["Click Alerts", "Click Done"]
    assert record.steps[-1].action.status == "success"  # Each control appeared, so each click before it landed.
