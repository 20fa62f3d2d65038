"""One MiniWoB++ task in Chromium. Its clock runs only while an action is carried out, not while a model thinks."""

import base64
import io
import os
import shutil
import time
from typing import Any

from PIL import Image

from data_prep.errors import InputError
from data_prep.records.actions import Action
from data_prep.records.geometry import Size

PAUSE = "if (core.EP_TIMER !== null) clearTimeout(core.EP_TIMER); core.pausedAt = Date.now();"
RESUME = """
if (core.EP_TIMER === null) return;
core.ept0 += Date.now() - core.pausedAt;
const left = core.EPISODE_MAX_TIME - (Date.now() - core.ept0);
core.EP_TIMER = setTimeout(() => core.endEpisode(-1, false, 'timed out'), left);
"""
MODIFIERS = {"ctrl": "C-", "shift": "S-", "alt": "A-", "cmd": "M-", "meta": "M-"}
KEYS = {"return": "enter", "esc": "escape"} | {side: f"arrow{side}" for side in ("up", "down", "left", "right")}
SCROLL_PIXELS, SCROLL_MILLISECONDS, LONGEST_WAIT = 50, 150, 1.0


class Task:
    def __init__(self, name: str) -> None:
        os.environ.update(SE_OFFLINE="true", SE_AVOID_STATS="true")
        for variable, program in (("MINIWOB_CHROME_BINARY", "chromium"), ("MINIWOB_CHROMEDRIVER", "chromedriver")):
            if not (path := os.environ.get(variable) or shutil.which(program)):
                raise InputError(f"{program} is not on the PATH; install it, or set {variable}")
            os.environ[variable] = path
        try:
            import gymnasium
            import miniwob
        except ImportError as error:
            raise InputError("MiniWoB++ needs the `browser` extra: pip install 'megatron-gui[browser]'") from error
        gymnasium.register_envs(miniwob)
        if f"miniwob/{name}-v1" not in gymnasium.registry:
            raise InputError(f"MiniWoB++ has no task {name!r}")
        env: Any = gymnasium.make(f"miniwob/{name}-v1").unwrapped
        self._env, self._page = env, env.instance
        self.driver, self.size = self._page.driver, Size(self._page.task_width, self._page.task_height)

    def close(self) -> None:
        self._env.close()

    def reset(self, seed: int) -> str:
        """The task's words. The pointer is parked, so that no episode depends on the one before."""
        self._page.force_stop()
        self._mouse("mouseMoved", 0, 0)
        self._page.begin_task(seed=seed)
        words = self.driver.execute_script(f"{PAUSE} return core.getUtterance();")
        return words["utterance"] if isinstance(words, dict) else words

    def screenshot(self) -> Image.Image:
        clip = {"x": 0, "y": 0, "scale": 1, **self.size._asdict()}
        shot = self.driver.execute_cdp_cmd("Page.captureScreenshot", {"clip": clip, "optimizeForSpeed": True})
        return Image.open(io.BytesIO(base64.b64decode(shot["data"]))).convert("RGB")

    def step(self, action: Action | None) -> float | None:
        """The reward before its discount for time, once the episode is over."""
        self.driver.execute_script(RESUME)
        if action:
            self._perform(action)
        return self.driver.execute_script(f"{PAUSE} return WOB_DONE_GLOBAL ? WOB_RAW_REWARD_GLOBAL : null;")

    def _perform(self, action: Action) -> None:
        from miniwob import selenium_actions as page

        x, y = action.point.pixel(self.size) if action.point else (self.size.width // 2, self.size.height // 2)
        clicks = {"click": 1, "double_click": 2, "triple_click": 3, "type": 1, "select": 1}.get(action.type, 0)
        if action.point:
            self._mouse("mouseMoved", x, y)
            for count in range(1, clicks + 1):
                self._mouse("mousePressed", x, y, count)
                self._mouse("mouseReleased", x, y, count)
        if action.end:
            self._mouse("mousePressed", x, y, 1)
            self._mouse("mouseMoved", *action.end.pixel(self.size), 1)
            self._mouse("mouseReleased", *action.end.pixel(self.size), 1)
        elif action.type in ("type", "select"):
            text = (action.text or "") + "\n" * (action.type == "select")
            page.execute_type_text(text.replace("\n", page.WEBDRIVER_SPECIAL_KEYS["<Enter>"]), self.driver)
        elif action.keys:
            special = {name.strip("<>").lower(): name for name in page.WEBDRIVER_SPECIAL_KEYS}
            *held, key = (KEYS.get(name, name) for name in action.keys)
            if len(key) == 1 or key in special:
                page.execute_press_key(
                    "".join(MODIFIERS.get(name, "") for name in held) + special.get(key, key), self.driver
                )
        elif action.type == "scroll" and action.direction in ("up", "down"):
            pixels = SCROLL_PIXELS if action.direction == "down" else -SCROLL_PIXELS
            page.execute_scroll_coords(x, y, pixels, SCROLL_MILLISECONDS, self.driver)
        elif action.type == "wait":
            time.sleep(min(action.seconds or LONGEST_WAIT, LONGEST_WAIT))

    def _mouse(self, type: str, x: int, y: int, count: int = 0) -> None:
        event = {"type": type, "x": x, "y": y, "button": "left" if count else "none", "clickCount": count}
        self.driver.execute_cdp_cmd("Input.dispatchMouseEvent", event)
