"""Action code in pyautogui's words, with the `computer`, `mobile` and `browser` calls that datasets add to it."""

from typing import Any

from data_prep.errors import InputError
from data_prep.importers import places
from data_prep.records.actions import Action
from data_prep.records.calls import Call, gesture, parse_calls, split_keys
from data_prep.records.geometry import Point, Size
from data_prep.records.schema import MAX_STEPS

CLICKS = {name.replace("_", ""): name for name in ("double_click", "triple_click", "right_click", "middle_click")}
CLICKS |= {"leftclick": "click", "longpress": "long_press", "moveto": "move"}
BY_BUTTON = {("left", 1): "click", ("left", 2): "double_click", ("left", 3): "triple_click"}
BY_BUTTON |= {("right", 1): "right_click", ("middle", 1): "middle_click"}
SCROLLS = {"scroll": ("up", "down"), "vscroll": ("up", "down"), "hscroll": ("right", "left")}  # Positive, negative.
FAILURES = ("failure", "fail", "failed", "impossible", "infeasible")


class Unsayable(InputError):
    """Sound code, but no action of a record says what it does."""


class Interpreter:
    """One for each episode: calls without a place act where the pointer was left."""

    def __init__(self) -> None:
        self._pointer: Point | None = None

    def actions(self, code: str, unit: Size = places.FRACTIONS) -> list[Action]:
        try:
            calls = parse_calls(code)
        except InputError as error:
            raise Unsayable(str(error)) from error
        actions = [action for call in calls for action in self.follow(call, unit)]
        return [action for action in actions if action.type != "wait"] or actions[:1]

    def follow(self, call: Call, unit: Size = places.FRACTIONS) -> list[Action]:
        actions = self._actions(call, unit)
        for action in actions:
            self._pointer = action.end or action.point or self._pointer
        return actions

    def _actions(self, call: Call, unit: Size) -> list[Action]:
        match name := call.name.replace("_", ""):
            case "click":
                given = call.bind("x", "y", "clicks", "interval", "button")
                if type := BY_BUTTON.get((given.get("button", "left").lower(), given.get("clicks", 1))):
                    return [Action(type=type, point=self._place(given, unit))]
            case _ if name in CLICKS:
                return [Action(type=CLICKS[name], point=self._place(call.bind("x", "y"), unit))]
            case "dragto" | "swipe" if "from_coord" in call.named or name == "swipe":
                given = call.bind("from_coord", "to_coord")
                start, end = (places.point(given[key], unit) for key in ("from_coord", "to_coord"))
                return [gesture(start, end) if name == "swipe" else Action(type="drag", point=start, end=end)]
            case "dragto":
                return [Action(type="drag", point=self._place({}, unit), end=self._place(call.bind("x", "y"), unit))]
            case _ if name in SCROLLS:
                given = call.bind("clicks", "x", "y")
                if amount := given.get("clicks") or given.get("page") or given.get("amount"):
                    point = self._place(given, unit) if "x" in given else None
                    return [Action(type="scroll", direction=SCROLLS[name][amount < 0], point=point)]
            case "write" | "typewrite":
                given = call.bind("message")
                text = given.get("message", given.get("text"))
                return _presses(text) if isinstance(text, list) else [Action(type="type", text=text)]
            case "press":
                given = call.bind("keys", "presses")
                keys = given.get("key") or given["keys"]
                return _presses([keys] if isinstance(keys, str) else keys) * min(given.get("presses", 1), MAX_STEPS + 1)
            case "hotkey":
                keys = call.named.get("keys") or call.positional
                return [Action(type="key", keys=split_keys(keys[0] if isinstance(keys[0], list | tuple) else keys))]
            case "home" | "back":
                return _presses([name])
            case "wait" | "sleep":
                return [Action(type="wait", seconds=call.bind("seconds").get("seconds"))]
            case "openapp":
                return [Action(type="open_app", text=call.bind("app_name")["app_name"])]
            case "selectoption":
                given = call.bind("x", "y", "value")
                return [Action(type="select", text=given["value"], point=self._place(given, unit))]
            case "answer":
                return [Action(type="answer", text=[*call.positional, *call.named.values()][0])]
            case "terminate":
                return [finish(call.bind("status").get("status", "success"))]
        raise Unsayable(f"no action stands for {call.name} with {[*call.positional, *call.named.items()]}")

    def _place(self, given: dict[str, Any], unit: Size) -> Point:
        if (x := given.get("x")) is not None:
            return places.point(x if isinstance(x, list | tuple) else (x, given["y"]), unit)
        if self._pointer is None:
            raise Unsayable("it acts where the pointer is, which is not known")
        return self._pointer


def finish(status: str) -> Action:
    return Action(type="finish", status="failure" if status.lower() in FAILURES else "success")


def _presses(keys: list[str]) -> list[Action]:
    return [Action(type="key", keys=[key]) for key in keys]
