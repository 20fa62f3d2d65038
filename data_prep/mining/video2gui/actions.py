"""The paper's desktop and mobile action spaces, and how they become ours."""

from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel

from data_prep.records.actions import Action
from data_prep.records.calls import split_keys
from data_prep.records.geometry import Box, Point

TYPES = {
    "click": "click",
    "doubleClick": "double_click",
    "tripleClick": "triple_click",
    "rightClick": "right_click",
    "middleClick": "middle_click",
    "moveTo": "move",
    "dragTo": "drag",
    "write": "type",
    "press": "key",
    "hotkey": "key",
    "scroll": "scroll",
    "hscroll": "scroll",
    "wait": "wait",
    "finish": "finish",
    "long_press": "long_press",
    "drag": "drag",
    "input": "type",
    "pinch": "pinch",
    "multi_touch_gesture": "multi_touch",
    "open": "open_app",
}
MOBILE = ("android", "ios")


class Parameters(BaseModel):
    text: str | None = None
    key_name: str | None = None
    keys: str | None = None
    direction: str | None = None
    magnitude_pixels: float | None = None
    magnitude_percent: float | None = None
    duration_ms: float | None = None
    fingers: int | None = None
    app: str | None = None
    status: str | None = None


def point_names(name: str, given: Parameters, platform: str) -> list[str]:
    """The points that grounding must find."""
    match TYPES[name]:
        case "drag":
            return ["start_point", "end_point"]
        case "multi_touch":
            fingers = min(max(given.fingers or 2, 1), 5)
            return [f"finger{finger}_{end}" for finger in range(1, fingers + 1) for end in ("start", "end")]
        case "pinch":
            return ["center_point"]
        case "scroll":
            return [] if platform in MOBILE else ["point"]
        case "type" | "key" | "wait" | "finish" | "open_app":
            return []
    return ["point"]


def to_action(name: str, given: Parameters, points: Mapping[str, Point], box: Box | None = None) -> Action:
    """`points` are in the order of `point_names`. A parameter that is missing raises ValueError."""
    type, places = TYPES[name], list(points.values())
    fields: dict[str, Any] = {"point": places[0], "box": box} if places else {}
    seconds = given.duration_ms and given.duration_ms / 1000
    match type:
        case "drag":
            fields |= {"end": places[1], "seconds": seconds}
        case "long_press" | "wait":
            fields["seconds"] = seconds
        case "multi_touch":
            fields = {"paths": [places[start : start + 2] for start in range(0, len(places), 2)]}
        case "scroll" | "pinch":
            amount = given.magnitude_pixels if type == "scroll" else given.magnitude_percent
            fields |= {"direction": given.direction, "amount": abs(amount) if amount else None}
        case "type":
            fields["text"] = given.text or None
        case "open_app":
            fields["text"] = given.app or given.text or None
        case "key":
            fields["keys"] = split_keys(given.keys or (given.key_name or "").replace(" ", "")) or None
        case "finish":
            fields["status"] = given.status
    return Action(type=type, **fields)
