"""Chat records that teach a model from nothing to read the buttons of MiniWoB++ demonstrations.

Clicks alone reward reading only once the model already looks at the right button, so it stays at guessing between two.
"""

import random
from pathlib import Path

from PIL import Image

from data_prep.jobs.atomic import write_text
from data_prep.records.geometry import Size
from data_prep.records.images import read_pixels
from data_prep.records.jsonl import read_lines, record_files, to_line
from data_prep.records.schema import Chat, Message, Trajectory

SIDE, SEEN = 56, Size(168, 224)  # A crop is two tokens a side, of the screen as the model sees it.
JITTERS = (0, 1, 2, 4, 8, 14)  # Pixels. With every offset equally likely from the start, it learns nothing.


def write_labels(records: Path, out: Path) -> None:
    """A crop around each clicked button, and its name as the answer."""
    if (path := out / "labels.jsonl").exists():
        return
    (out / "images").mkdir(parents=True, exist_ok=True)
    draw, lines = random.Random(0), list[str]()
    episodes = (Trajectory.model_validate(line.json()) for file in record_files([records]) for line in read_lines(file))
    for step in (step for episode in episodes for step in episode.steps):
        kind, _, name = (step.description or "").partition(" ")
        if kind != "button" or not step.action.box:
            continue
        screen = read_pixels(records / step.image).resize(SEEN, Image.Resampling.BICUBIC)
        for _ in range(3 if name == "TWO" else 1):  # ONE is clicked about three times as often.
            jitter = draw.choice(JITTERS)
            x, y = (at - SIDE // 2 + draw.randint(-jitter, jitter) for at in step.action.box.centre.pixel(SEEN))
            crop = screen.transform((SIDE, SIDE), Image.Transform.EXTENT, (x, y, x + SIDE, y + SIDE), fillcolor="white")
            crop.save(out / (image := f"images/{len(lines)}.png"))
            turns = [("system", "Read"), ("user", "<image>"), ("assistant", name)]
            messages = [Message.model_validate({"role": role, "content": text}) for role, text in turns]
            lines.append(to_line(Chat(id=str(len(lines)), images=[image], messages=messages)))
    draw.shuffle(lines)
    write_text(path, "".join(lines))
