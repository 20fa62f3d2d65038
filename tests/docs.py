"""The shell commands in the manual."""

import os
import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def script(text):
    return "".join(re.findall(r"(?s)```(?:sh|bash)\n(.*?)```", text)).replace("\\\n", "")


def follow(page, heading, folder, model, preamble="", env=None):
    """Run a section's commands as they stand. The Hub names in them are links to a small model."""
    (section,) = (part for part in (ROOT / page).read_text().split("\n## ") if part.startswith(heading))
    (folder / "Qwen").mkdir()
    for size in (3, 7):
        (folder / f"Qwen/Qwen2.5-VL-{size}B-Instruct").symlink_to(model)
    (folder / "launch").symlink_to(ROOT / "launch")
    env = env or os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    done = subprocess.run(
        ["bash", "-exc", preamble + script(section)], cwd=folder, env=env, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr + "".join(path.read_text() for path in folder.glob("slurm-*.out"))
    return done.stdout
