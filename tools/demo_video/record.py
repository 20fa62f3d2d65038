"""Make the demo's files: a recording whose input log is thrown away, and screens with no cursor to score on.

python -m tools.demo_video.record tools/demo_video
"""

import argparse
import io
import random
import time
import zipfile
from pathlib import Path

from PIL import Image

from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Size
from data_prep.records.jsonl import to_line
from data_prep.records.schema import Step, Trajectory
from tools.recorder.camera import Camera
from tools.recorder.desk import open_desk
from tools.recorder.hand import Hand
from tools.recorder.windows import HERE, Browser

SIZE, TASK, SCREENS = Size(640, 480), "Click the button", 200


def click_along(hand: Hand, browser: Browser, seconds: float) -> None:
    end = time.monotonic() + seconds
    while time.monotonic() < end and (box := browser.find("Start")):
        across, down = (min(max(hand.chance.gauss(0.5, 0.08), 0.2), 0.8) for _ in range(2))
        hand.stroke(box[0] + (box[2] - box[0]) * across, box[1] + (box[3] - box[1]) * down, slowness=0.8)
        hand.pause(0.1, 0.2)
        hand.click()
        hand.pause(0.15, 0.25)


def save_screens(browser: Browser, path: Path) -> None:
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        lines = []
        for number in range(SCREENS):
            browser.driver.execute_script("jump()")
            left, top, right, bottom = browser.find("Start") or (0, 0, 0, 0)
            box = Box(left / SIZE.width, top / SIZE.height, right / SIZE.width, bottom / SIZE.height)
            step = Step(image=f"{number}.png", action=Action(type="click", point=box.centre, box=box))
            encoded = io.BytesIO()
            screen = Image.open(io.BytesIO(browser.driver.get_screenshot_as_png())).convert("RGB")
            screen.quantize(16).save(encoded, "PNG", optimize=True)
            archive.writestr(step.image, encoded.getvalue())
            lines.append(to_line(Trajectory(id=str(number), task=TASK, platform="desktop", steps=[step])))
        archive.writestr("test.jsonl", "".join(lines))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path)
    parser.add_argument("--seconds", type=float, default=570)
    options = parser.parse_args()
    with open_desk(SIZE, "DMZ-White", 24, dark=False) as desk:
        hand, browser = Hand(desk, random.Random(0)), Browser(desk, (HERE / "button.html").as_uri(), kiosk=True)
        time.sleep(3)
        camera = Camera(desk, desk.home / "film.mkv", fps=15)
        click_along(hand, browser, options.seconds)
        camera.stop()
        save_screens(browser, options.out / "screens.zip")  # The page's later places, which the film never showed.
        camera.export(options.out / f"{TASK.replace(' ', '_')}.mp4", 0, crf=26)
    print(f"{sum(bool(event.get('pressed')) for event in hand.events)} clicks")


if __name__ == "__main__":
    main()
