"""Scripts that solve MiniWoB++ tasks from the page's elements, and the best that can be done without looking."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from PIL import Image

from data_prep.records.actions import Action
from data_prep.records.geometry import Box, Point
from megatron_gui.evaluation.live.browser import Task

GRID = 3  # Pixels between the places that a blind policy may click.

# An element's box, and the visible point nearest to its centre that is two pixels from anything that covers it.
LOCATE = """
const element = document.querySelector(arguments[0]), box = element.getBoundingClientRect();
const [cx, cy] = [Math.round(box.x + box.width / 2), Math.round(box.y + box.height / 2)], places = [];
for (let x = -20; x <= 20; x += 2) for (let y = -20; y <= 20; y += 2) places.push([cx + x, cy + y, x * x + y * y]);
const shows = ([x, y]) =>
  [[-2, -2], [2, 2], [-2, 2], [2, -2]].every(([u, v]) => element.contains(document.elementFromPoint(x + u, y + v)));
return [[box.x, box.y, box.width, box.height], places.sort((a, b) => a[2] - b[2]).find(shows)];
"""
# For each place of the grid, the number of the first selector that fits what a click there would hit, or -1.
COVER = """
const [selectors, grid, width, height] = arguments, found = [];
for (let y = 1; y < height; y += grid) for (let x = 1; x < width; x += grid) {
  const hit = document.elementFromPoint(x, y);
  found.push(selectors.findIndex((selector) => hit?.closest(selector)));
}
return found;
"""


class Plan(NamedTuple):
    targets: list[tuple[str, str]]  # Each click's selector and description.
    traps: str = "none"  # A click on one of these loses the episode.


def plan(name: str, words: str) -> Plan:
    number = "".join(re.findall(r"\d", words))
    one, two = ("#subbtn", "button ONE"), ("#subbtn2", "button TWO")
    return {
        "click-test": Plan([("#subbtn", "the button")]),
        "click-test-2": Plan([one], "#subbtn2"),
        "click-dialog": Plan([("button.ui-button", "the x")]),
        "click-tab": Plan([(f"a[href='#tabs-{number}']", f"tab {number}")], "#area ul a"),
        "focus-text-2": Plan([(f"#tt{number}", f"textbox {number}")], "#area input"),
        "click-button-sequence": Plan([one, two], "#subbtn2"),
    }[name]


def demonstrate(task: Task, name: str, seed: int) -> tuple[str, list[tuple[Image.Image, Action, str]]] | None:
    """The task's words and each step, if the page rewards them."""
    words, steps, reward = task.reset(seed), [], None
    for selector, description in plan(name, words).targets:
        edges, place = task.driver.execute_script(LOCATE, selector)
        if not place:
            return None
        box = Box.clipped(*(edge / side for edge, side in zip(edges, task.size * 2, strict=True)))
        action = Action(type="click", point=Point(place[0] / task.size.width, place[1] / task.size.height), box=box)
        steps.append((task.screenshot(), action, description))
        reward = task.step(action)
    return (words, steps) if reward == 1 else None


def best_blind_clicks(task: Task, name: str, seeds: Sequence[int]) -> dict[str, list[Point]]:
    """For each wording, the two clicks that win most of these very episodes, by trying every pair of places."""
    covers = defaultdict(list)
    for seed in seeds:
        targets, traps = plan(name, words := task.reset(seed))
        selectors = [*(selector for selector, _ in targets), traps]
        covers[words].append(task.driver.execute_script(COVER, selectors, GRID, *task.size))
    width, height = task.size
    places = [Point(x / width, y / height) for y in range(1, height, GRID) for x in range(1, width, GRID)]
    return {
        words: [places[n] for n in _best_pair(np.array(found), len(plan(name, words).targets))]
        for words, found in covers.items()
    }


def _best_pair(covers: np.ndarray, clicks: int) -> Iterator[int]:  # [episodes, places]
    first, second, nothing = ((covers == number).astype(np.float32) for number in (0, 1, -1))
    wins = first.T @ second if clicks == 2 else first.sum(0)[:, None] + nothing.T @ first
    return map(int, np.unravel_index(wins.argmax(), wins.shape))
