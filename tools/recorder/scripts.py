"""What is demonstrated in each application. A script returns one task: its instruction and its steps."""

from collections.abc import Callable
from random import Random
from typing import NamedTuple

Step = tuple[str, str]  # click, double_click, right_click or slide and a control's name; type and text; key and keys.
Task = tuple[str, list[Step]]

WORDS = ["river", "north", "market", "green", "station", "paper", "window", "summer", "bridge", "copper", "field"]
GOODS = ["Kettle", "Lamp", "Stool", "Clock", "Tray", "Ladder", "Mirror", "Shelf", "Bowl", "Crate", "Candle", "Bench"]


def clicks(*names: str) -> list[Step]:
    return [("click", name) for name in names]


def phrase(chance: Random, words: int = 2) -> str:
    return " ".join(chance.sample(WORDS, words))


def admin(chance: Random, number: int) -> Task:
    name, city, project = phrase(chance), phrase(chance, 1), f"Project {chance.randint(1, 30)}"
    alerts = chance.sample(["Email digest", "Desktop banners", "Weekly report", "Security notices"], 2)
    density, save = chance.choice(["Compact", "Comfortable", "Spacious"]), clicks("Save", "Done")
    verb = chance.choice(["Pin", "Duplicate", "Archive", "Export"])
    fields = [*clicks("Profile", "Full name"), ("type", name), ("click", "City"), ("type", city)]
    tasks = [
        (f"Turn on {alerts[0]} and {alerts[1]}", clicks("Alerts", *alerts) + save),
        (f"Look at {project}", clicks("Projects", project, "Done")),
        (f"Set the name to {name} and the city to {city}", fields + save),
        (
            f"Choose the {density} layout and adjust brightness",
            [*clicks("Display", density), ("slide", "Brightness"), *save],
        ),
        (f"{verb} {project}", [("click", "Projects"), ("right_click", project), ("click", verb)]),
    ]
    return tasks[number % len(tasks)]


def shop(chance: Random, number: int) -> Task:
    good, aisle, words = chance.choice(GOODS), chance.choice(["Kitchen", "Garden", "Office"]), phrase(chance)
    search = [("click", "Search the shop"), ("type", words), ("key", "enter")]
    tasks = [
        (f"Search for {words} and add a {good}", search + clicks(good, "Add to basket")),
        (f"Add several of the {good}", [*clicks(aisle, good), ("slide", "Quantity"), ("click", "Add to basket")]),
        (
            f"Send the order to {words}",
            [*clicks("Basket", "Street"), ("type", words), *clicks("Gift wrap", "Place order")],
        ),
    ]
    return tasks[number % len(tasks)]


def settings(chance: Random, number: int) -> Task:
    word = chance.choice(["font", "cookies", "download", "language", "zoom"])
    startup = ["Continue where you left off", "Open the New Tab page"][number // 5 % 2]
    search = [("click", "Search settings"), ("type", word), ("click", "Clear search")]
    tasks = [
        ("Switch the home button", clicks("Appearance", "Show home button")),
        (f"On startup: {startup}", clicks("On startup", startup)),
        (f"Look for settings about {word}", search),
        ("Switch the question before downloads", clicks("Downloads", "Ask where to save each file before downloading")),
        ("Look at the font settings", clicks("Accessibility", "Appearance", "Customize fonts")),
    ]
    return tasks[number % len(tasks)]


def calculator(chance: Random, number: int) -> Task:
    a, b, sign = chance.randint(12, 987), chance.randint(2, 98), chance.choice("+-*")
    return f"Work out {a} {sign} {b}", clicks(*f"{a}{sign}{b}=", "C")


def editor(chance: Random, number: int) -> Task:
    line, word = phrase(chance, 4), chance.choice(WORDS)
    tasks = [
        (f"Write the line {line}", [("click", "text"), ("type", line), ("key", "enter")]),
        ("Switch the line numbers", clicks("View", "Line Numbers")),
        (f"Find {word}", [*clicks("Search", "Find"), ("type", word), ("key", "esc")]),
        ("Switch word wrap", clicks("Document", "Word Wrap")),
        ("Select all the text", clicks("Edit", "Select All")),
        ("Look at the preferences", [*clicks("Edit", "Preferences...", "Editor", "Window"), ("key", "esc")]),
    ]
    return tasks[number % len(tasks)]


class Application(NamedTuple):
    script: Callable[[Random, int], Task]
    opens: str  # A page beside this file, an address in Chromium, or a program.
    place: tuple[float, float, float, float] | None = None  # A program's window, as shares of the screen.


APPLICATIONS = {
    "admin": Application(admin, "admin.html"),
    "shop": Application(shop, "shop.html"),
    "settings": Application(settings, "chrome://settings"),
    "calculator": Application(calculator, "galculator", (0.25, 0.1, 0.7, 0.8)),
    "editor": Application(editor, "mousepad", (0.08, 0.05, 0.9, 0.88)),
}
