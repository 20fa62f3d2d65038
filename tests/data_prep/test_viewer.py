"""The viewer's server, and its page in Chromium."""

import io
import json
import shutil
import threading
from contextlib import contextmanager
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from PIL import Image

from data_prep.review.viewer.lines import Lines
from data_prep.review.viewer.server import Viewer
from data_prep.shards.build import build_shards
from tests.datasets import TARGET, save, screenshot
from tests.processes import wait_for
from tests.records import chat, screen

MARKUP = '<img src=x onerror="document.title=`ran`"></span><script>document.title="ran"</script>保存'
get = build_opener(ProxyHandler({})).open


@contextmanager
def viewing(path):
    with Viewer(path) as viewer:
        threading.Thread(target=viewer.serve_forever, args=(0.05,), daemon=True).start()
        yield viewer
        viewer.shutdown()


def test_any_line_of_several_files(tmp_path):
    for name, numbers in (("a", range(130)), ("empty", ()), ("b", range(130, 200))):
        (tmp_path / name).write_text("".join(f"{number}\r\n\r\n" for number in numbers), encoding="utf-8-sig")
    lines = Lines([tmp_path / name for name in ("a", "empty", "b")])
    assert [lines[number].json() for number in range(200)] == list(range(200))
    assert (lines.count(wait=True), lines[199].number) == (200, 139)
    with pytest.raises(IndexError):
        lines[200]


def test_it_serves_only_its_own_pages_and_only_under_its_secret(tmp_path):
    save(tmp_path, {"r.jsonl": [screen(), screen(image="secret.txt")], "a.png": None, "secret.txt": b"private"})
    with viewing(tmp_path) as viewer:
        assert viewer.server_address[0] == "127.0.0.1"
        assert Image.open(get(f"{viewer.url}records/0/0")).size == (400, 200)
        root = viewer.url.removesuffix(f"{viewer.secret}/")
        for url, code in [(f"{root}records/0", 403), (root, 403)] + [
            (viewer.url + path, 404) for path in ("../r.jsonl", "server.py", "records/1/0", "records/2", "records/0/1")
        ]:
            with pytest.raises(HTTPError) as refusal:
                get(url)
            assert refusal.value.code == code and b"private" not in refusal.value.read()


def test_marks_outlast_the_viewer_but_not_their_record(tmp_path):
    save(tmp_path, {"r.jsonl": [screen(str(number)) for number in range(50)]})
    with viewing(tmp_path) as viewer:
        drawn = [json.load(get(f"{viewer.url}audit/{number}"))["title"] for number in range(50)]
        for number, verdict in ((0, "wrong"), (1, "wrong"), (0, "right")):
            get(f"{viewer.url}audit/{number}/{verdict}", b"")
    assert drawn != sorted(drawn, key=int) == list(map(str, range(50)))
    with viewing(tmp_path) as viewer:
        assert viewer.audit.rate()["marks"] == {0: True, 1: False}
    save(
        tmp_path,
        {"r.jsonl": [screen(str(n), descriptions=["Mended" if str(n) == drawn[1] else "Save"]) for n in range(50)]},
    )
    with viewing(tmp_path) as viewer:
        assert viewer.audit.rate()["marks"] == {0: True}


@pytest.fixture(scope="module")
def browser():
    webdriver = pytest.importorskip("selenium.webdriver")
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    for flag in ("headless=new", "no-sandbox", "disable-dev-shm-usage", "no-proxy-server", "window-size=1200,1000"):
        options.add_argument(f"--{flag}")
    options.add_argument("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


def shown(browser, page):
    """The page's text, once it and its first image are drawn."""
    ready = (
        "return document.querySelector('main').dataset.shown == arguments[0] && (document.images[0]?.naturalWidth ?? 1)"
    )
    wait_for(lambda: browser.execute_script(ready, page), 60)
    assert browser.title == "Megatron-GUI" and not browser.find_elements("css selector", "main script, [onerror]")
    return browser.find_element("tag name", "main").text


def marked_place(browser):
    """The centre of the marker's ring in the first image, as the browser painted it. Its label is above right."""
    pixels = np.asarray(Image.open(io.BytesIO(browser.find_element("class name", "frame").screenshot_as_png)))
    y, x = np.nonzero((abs(pixels[..., :3] - np.array([0xF0, 0x14, 0x2F])) < 9).all(-1))
    return (x.min() + 11) / pixels.shape[1], (y.max() - 11) / pixels.shape[0]


@pytest.mark.long
def test_in_chromium(browser, tmp_path, model):
    step = {"image": "a.png", "action": {"type": "click", "point": TARGET}, "description": MARKUP, "thought": MARKUP}
    records = [{"id": MARKUP, "task": MARKUP, "steps": [step]}, chat(MARKUP, MARKUP), screen(image=MARKUP), {MARKUP: 1}]
    save(tmp_path, {"r.jsonl": records, "a.png": screenshot(box=(0, 0, 0, 0))})
    with viewing(tmp_path) as viewer:
        browser.get(viewer.url)
        assert shown(browser, "records/0").count(MARKUP) == 4
        assert marked_place(browser) == pytest.approx(TARGET, abs=0.015)
        browser.find_element("tag name", "body").send_keys("\ue014")  # The right arrow.
        assert shown(browser, "records/1").count(MARKUP) == 2
        browser.find_element("id", "next").click()
        wait_for(lambda: "is missing" in browser.find_element("tag name", "main").text, 60)

        wait_for(lambda: browser.find_element("id", "count").text == "of 4", 60)
        browser.find_element("css selector", "a[href^='#audit']").click()
        for number, verdict in enumerate(("right", "wrong", "right")):
            wait_for(
                lambda n=number: browser.find_element("tag name", "main").get_attribute("data-shown") == f"audit/{n}",
                60,
            )
            browser.find_element("id", verdict).click()
        wait_for(
            lambda: browser.find_element("id", "rate").text == "2 of 3 right: 66.7% (95% interval 20.8% to 93.9%)", 60
        )

    build_shards([tmp_path], tmp_path / "shards", str(model), max_image_tokens=50)
    with viewing(tmp_path / "shards") as viewer:
        browser.get(viewer.url)
        assert "computed once for 3 samples" in shown(browser, "packs/0")
        assert browser.execute_script("return document.images[0].naturalWidth") == 280
        assert marked_place(browser) == pytest.approx(TARGET, abs=0.015)
        learned = [span.text for span in browser.find_elements("class name", "supervised")]
        assert len(learned) == 4 and f"{MARKUP}<|im_end|>" in learned and not any("Task:" in text for text in learned)
        browser.get(f"{viewer.url}#rejects/1")
        assert "is missing" in shown(browser, "rejects/0")
