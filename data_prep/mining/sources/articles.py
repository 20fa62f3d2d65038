"""The steps of a how-to page: wikiHow, Baidu Jingyan, schema.org's HowTo, or plain numbered steps."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

from bs4 import BeautifulSoup, Tag

_NUMBERED = re.compile(
    r"\s*(?:step\s*(\d+)|(\d+)\s*[.)\u3001]|\u7b2c\s*(\d+)\s*\u6b65|\u6b65\u9aa4\s*(\d+))", re.IGNORECASE
)
_IMAGE_ATTRIBUTES = ("data-srclarge", "data-src", "data-original", "src")  # With lazy loading, src is a placeholder.
_CLUTTER = "script, style, noscript, nav, footer, aside, sup.reference, .image_details, .step_num, .qa_question"


class ArticleStep(NamedTuple):
    text: str
    images: tuple[str, ...] = ()  # Addresses of one picture as the page writes them, the best first.


class Method(NamedTuple):
    """A page can show several ways, or one for each device."""

    name: str
    steps: list[ArticleStep]


class Article(NamedTuple):
    title: str
    url: str | None
    licence: str | None
    methods: list[Method]


def parse_article(content: bytes) -> Article:
    page = BeautifulSoup(content, "html.parser")
    how_to = next(_how_tos(page), {})
    url, licence = (_attribute(page.select_one(f"[rel~={name}]"), "href") for name in ("canonical", "license"))
    for clutter in page.select(_CLUTTER):
        clutter.decompose()
    readers = (_wikihow(page), _jingyan(page), _json_ld(how_to), _microdata(page), _headings(page), _lists(page))
    found = [[method for method in methods if method.steps] for methods in readers]
    # Markup for search engines often leaves out the pictures that the page shows.
    pictured = (methods for methods in found if any(step.images for method in methods for step in method.steps))
    title = _text(page.h1) or _plain(how_to.get("name")) or _text(page.title)
    return Article(title, url, licence, next(chain(pictured, filter(None, found)), []))


def _wikihow(page: Tag) -> Iterator[Method]:
    for section in page.select("div.section.steps"):
        items = section.select("ol.steps_list_2 > li")
        steps = [ArticleStep(_text(item.select_one("div.step")), _images(item.select(".mwimg img"))) for item in items]
        yield Method(_text(section.select_one(".mw-headline") or section.h3), [step for step in steps if step.text])


def _jingyan(page: Tag) -> Iterator[Method]:
    for steps in page.select("ol.exp-conent-orderlist"):  # The site's own spelling.
        items = steps.select("li.exp-content-list")
        texts = (_text(item.select_one(".content-list-text")) for item in items)
        pictures = (_images(item.select(".content-list-media img")) for item in items)
        yield Method(_text(steps.find_previous("h2")), list(map(ArticleStep, texts, pictures)))


def _how_tos(page: Tag) -> Iterator[dict[str, Any]]:
    for script in page.select('script[type="application/ld+json"]'):
        with suppress(ValueError, RecursionError):
            for item in _objects(json.loads(script.get_text(), strict=False)):
                yield from (node for node in (item, *_objects(item.get("@graph"))) if _is(node, "HowTo"))


def _json_ld(how_to: dict[str, Any]) -> Iterator[Method]:
    def step(item: dict[str, Any]) -> ArticleStep:
        directions = " ".join(_plain(part.get("text")) for part in _objects(item.get("itemListElement")))
        image = next(iter(_listed(item.get("image"))), None)
        image = image.get("url") or image.get("contentUrl") if isinstance(image, dict) else image
        text = _plain(item.get("text")) or directions or _plain(item.get("name"))
        return ArticleStep(text, (image,) if isinstance(image, str) else ())

    items = _objects(how_to.get("step"))
    yield Method("", [step(item) for item in items if not _is(item, "HowToSection")])
    for section in (item for item in items if _is(item, "HowToSection")):
        yield Method(_plain(section.get("name")), list(map(step, _objects(section.get("itemListElement")))))


def _microdata(page: Tag) -> Iterator[Method]:
    items = page.select('[itemtype$="/HowToStep"]')
    yield Method("", [ArticleStep(_text(item), _images(item.select("img"))) for item in items])


def _headings(page: Tag) -> Iterator[Method]:
    """`Step 1`, `2.` and so on, each with what follows it. Counting from 1 again starts another method."""
    methods: list[list[list[Tag]]] = []
    inside = False
    for tag in page.select("h2, h3, h4, h5, p, img"):
        found = _NUMBERED.match(tag.get_text())
        number = int(next(filter(None, found.groups()))[:6]) if found else None
        if number == 1:
            methods.append([])
        if methods and number == len(methods[-1]) + 1:
            methods[-1].append([])
            inside = True
        elif tag.name.startswith("h"):
            inside = False
        if inside:
            methods[-1][-1].append(tag)
    for steps in (steps for steps in methods if len(steps) > 1):
        texts = (" ".join(filter(None, map(_text, tags))) for tags in steps)
        yield Method("", list(map(ArticleStep, texts, (_images(t for t in tags if t.name == "img") for tags in steps))))


def _lists(page: Tag) -> Iterator[Method]:
    for numbered in page.select("ol:not(ol ol)"):
        items = numbered.find_all("li", recursive=False)
        steps = [ArticleStep(_text(item), _images(item.select("img"))) for item in items]
        if len(steps) > 1 and any(step.images for step in steps):
            yield Method(_text(numbered.find_previous(["h2", "h3"])), steps)


def _images(tags: Iterable[Tag]) -> tuple[str, ...]:
    """The step's first picture that is not an icon in its text."""
    for tag in tags:
        if not re.fullmatch(r"\d\d?(px)?", _attribute(tag, "width") or ""):
            return tuple(filter(None, (_attribute(tag, name) for name in _IMAGE_ATTRIBUTES)))
    return ()


def _attribute(tag: Tag | None, name: str) -> str | None:
    return str(tag[name]).strip() if tag is not None and tag.has_attr(name) else None


def _text(tag: Tag | None) -> str:
    return "" if tag is None else re.sub(r" (?=[.,;:!?](?: |$))", "", " ".join(tag.get_text(" ").split()))


def _plain(markup: Any) -> str:
    return _text(BeautifulSoup(f"<p>{markup}</p>", "html.parser")) if isinstance(markup, str) else ""


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _objects(value: Any) -> list[dict[str, Any]]:
    return [item for item in _listed(value) if isinstance(item, dict)]


def _is(node: dict[str, Any], kind: str) -> bool:
    return kind in _listed(node.get("@type"))
