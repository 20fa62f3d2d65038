import io
import random
from contextlib import closing
from types import SimpleNamespace

import pytest
from PIL import Image

from data_prep.video.masking import shown_as

FIELD = """
const [type, placeholder, style, value] = arguments;
document.body.innerHTML = "<input>";
Object.assign(document.body.firstChild, {type, placeholder, style, value}).focus();
"""


@pytest.mark.long
def test_chromiums_password_fields_are_told_from_its_text_fields():
    pytest.importorskip("miniwob")
    from megatron_gui.evaluation.live.browser import Task

    def screen(*field):
        task.driver.execute_script(FIELD, *field)
        Image.open(io.BytesIO(task.driver.get_screenshot_as_png())).convert("RGB").save(lossy := io.BytesIO(), "JPEG")
        return Image.open(lossy)

    draw, masked = random.Random(2), {"password": 0, "text": 0}
    with closing(Task("click-test")) as task:
        task.driver.set_window_size(1280, 860)
        for type in [*masked] * 40:
            font = f"{draw.choice([13.33, 14, 16, 20, 28])}px {draw.choice(['sans-serif', 'serif', 'monospace'])}"
            style = f"margin: 40px; width: 500px; font: {font};" + draw.choice(["", "background: #222; color: #eee"])
            text = "".join(draw.choices(draw.choice(["0123456789", "abcdeghilmnorstuwAB1!"]), k=draw.randint(5, 16)))
            placeholder = draw.choice(["", "Password"])
            frames = [screen(type, placeholder, style, text[:typed]) for typed in (0, 2, None)]
            video = SimpleNamespace(frames_at=lambda _, frames=frames: frames)
            masked[type] += shown_as(video, text, 0, 1, 2) != "text"
    print(masked)
    assert masked["password"] == 40 and masked["text"] <= 4
