"""A loopback server plays every model: these test the pipeline, not a model's judgement."""

import base64
import io
import json
import re
import shutil
import subprocess
import wave

import numpy as np
import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.mining.annotators.ledger import Ledger
from data_prep.mining.sources.articles import parse_article
from data_prep.mining.sources.captions import clock
from data_prep.mining.sources.find import Finder
from data_prep.mining.sources.sites import Unavailable
from data_prep.mining.sources.sound import RATE, add_sound
from data_prep.mining.sources.web import Web
from data_prep.mining.tongui.keyframes import by_background_subtraction, from_scan, still_starts
from data_prep.mining.tongui.search import search
from data_prep.records.geometry import Box
from data_prep.video.events import Change
from data_prep.video.reader import Video
from data_prep.video.scan import Scan
from tests.mining import feed, filtered, mine, packs_and_trains, reasons, records, settings_for, website
from tools.loopback import Loopback

QUICK = {"download": {"delay": 0}}


def picture(colour, size=(200, 120)):
    Image.new("RGB", size, colour).save(encoded := io.BytesIO(), "PNG")
    return encoded.getvalue()


def models(question):
    """A step's words say what the agent does with it: `click 100 200`, `wait`, `score 2`, and so on."""
    if question.schema == "Platform":
        return {"reasoning": "So.", "platform": "other" if "Stomach" in question.text else "desktop"}
    if question.schema == "Outline":
        pieces = re.findall(r"^(\d+)\. (.*)", question.text, re.MULTILINE)
        return {"task": "Do it", "steps": [{"piece": n, "description": text} for n, text in pieces if text != "Hello"]}
    if question.schema == "IsScreenshot":
        return {"is_screenshot": Image.open(io.BytesIO(question.images[0])).getextrema()[0][1] > 10}
    if question.schema == "Usefulness":
        return {"reasoning": "So.", "score": (re.findall(r"score (\d)", question.text) or [5])[0]}
    step = re.search(r"now: (.*)", question.text)[1]
    name, x, y = [*step.split(), 500, 500][:3]
    point = {"x": x, "y": y} if str(y).isdigit() and str(x).isdigit() else {"x": 500, "y": 500}
    action = {"action_type": name, "point": point, "action_parameters": {"status": "success"}}
    return {"thought": f"I will {step}", "action": action}


def save_page(folder, steps):
    (folder / "a_files").mkdir(parents=True)
    for number, (_, content) in enumerate(steps):
        (folder / f"a_files/{number} x.png").write_bytes(content)
    items = "".join(f'<li>{text}<img src="./a_files/{n}%20x.png"></li>' for n, (text, _) in enumerate(steps))
    (folder / "a.html").write_text(f"<h1>Save a file</h1><ol>{items}</ol>")
    return folder


def narrated(made, folder):
    """Each action is announced just before it."""
    starts = [(before.stop + 0.5 if before else 0.5) for before in [None, *made.actions[:-1]]]
    points = [action.point or (0.5, 0.5) for action in made.actions]
    lines = ["Hello", *(f"click {round(x * 1000)} {round(y * 1000)}" for x, y in points)]
    cues = (f"{clock(a)} --> {clock(a + 0.4)}\n{line}\n\n" for a, line in zip([0, *starts], lines, strict=True))
    (folder / "a.vtt").write_text("WEBVTT\n\n" + "".join(cues))
    return shutil.copy(made.path, folder / "a.mp4")


def test_a_video_and_an_article_become_records_that_pack_and_train(short, tmp_path, model):
    video = narrated(short, save_page(tmp_path / "in", [("click 1 2", picture("red")), ("finish", picture("white"))]))
    with Loopback(models) as server:
        mine([video.parent], tmp_path / "out", server, "gemini", "tongui").check(0)
    (seen,), (read,) = ([r for r in records(tmp_path / "out") if kind in r.source] for kind in ("video", "article"))
    assert [step.action.type for step in read.steps] == ["click", "finish"] and read.source["title"] == "Save a file"
    assert len(seen.steps) == len(short.actions)
    previous = 0
    for step, notes, true in zip(seen.steps, seen.source["steps"], short.actions, strict=True):
        assert step.action.point == pytest.approx(true.point or (0.5, 0.5), abs=1e-3)
        assert previous <= notes["screenshot_time"] <= (true.departure or true.time)
        previous = true.time
    packs_and_trains(tmp_path / "out", model, tmp_path)


@pytest.mark.parametrize(
    ("middle", "content", "parts", "why"),
    [
        ("click score 3", picture("red"), [3], None),
        ("click score 2", picture("red"), [1, 1], "under 3"),
        ("wait", picture("red"), [1, 1], "waits"),
        ("call_user", picture("red"), [1, 1], "calls the user"),
        ("finish", picture("red"), [2, 1], None),
        ("dance", picture("red"), [1, 1], "no action type 'dance'"),
        ("click", picture("black"), [1, 1], "not a screenshot"),
        ("click", picture("red", (300, 99)), [1, 1], "only 300 x 99"),
        ("click", b"broken", [1, 1], "damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_a_trajectory_is_split(tmp_path, middle, content, parts, why):
    page = save_page(tmp_path / "in", [("click", picture("white")), (middle, content), ("click", picture("pink"))])
    with Loopback(models) as server:
        mine([page], out := tmp_path / "out", server, route="tongui")
    assert [len(record.steps) for record in records(out)] == parts
    assert [why in reason for reason in reasons(out) + [row["reason"] for row in filtered(out)]] == [True] * bool(why)
    assert len(list(out.glob("frames/*/*"))) == sum(parts)


def test_a_gui_agent_points_in_the_pixels_that_it_was_sent(tmp_path):
    def agent(question):
        if question.schema:
            return models(question)
        width, height = Image.open(io.BytesIO(question.images[0])).size
        assert width % 28 == height % 28 == 0 and 2900 < width * height / 28**2 <= 3000
        return f"Thought: There.\nAction: click(start_box='({width // 4},{height // 2})')"

    page = save_page(tmp_path / "in", [("click", picture("white", (2560, 1440)))] * 2)
    with Loopback(agent) as server:
        mine([page], tmp_path / "out", server, route="tongui", tongui={"dialect": "ui_tars"}).check(0)
    step = records(tmp_path / "out")[0].steps[0]
    assert (step.thought, step.action.point) == ("There.", (0.25, 0.5))


def test_the_real_wikihow_page(samples, tmp_path):
    article = parse_article((samples / "articles/wikihow.html").read_bytes())
    names = ["Exercise", "Diet", "Hydration", "Creating an Illusion of a Flatter Stomach"]
    assert [(method.name, len(method.steps)) for method in article.methods] == list(
        zip(names, [3, 6, 8, 3], strict=True)
    )
    first = article.methods[0].steps[0]
    assert first.text.startswith("Do crunches to strengthen your abdominal muscles. There") and "[1]" not in first.text
    assert "728px" in first.images[0] and all(step.images for method in article.methods for step in method.steps)
    with Loopback(lambda question: {"reasoning": "Not software.", "platform": "other"}) as server:
        summary = mine([samples / "articles/wikihow.html"], tmp_path, server, route="tongui").summary()
    assert summary["filtered"] == {"relevance": 1}


HOW_TO = {
    "@type": ["HowTo"],
    "step": [
        {"@type": "HowToSection", "name": "Way", "itemListElement": [
            {"text": "Open <b>it</b>.", "image": {"url": "1.png"}},
            {"itemListElement": [{"text": "Save it."}], "image": ["2.png"]},
        ]},
    ],
}  # fmt: skip
JINGYAN = '<li class="exp-content-list"><div class="content-list-text">{}</div><div class="content-list-media">{}</div>'


@pytest.mark.parametrize(
    "page",
    [
        f'<script type="application/ld+json">{{</script><script type="application/ld+json">{json.dumps({"@graph": [HOW_TO]})}</script>',  # noqa: E501
        '<meta charset="gbk"><h2>方法</h2><ul class="exp-content-unorderlist">' + JINGYAN.format("A computer", "")
        + '</li></ul><ol class="exp-conent-orderlist">' + JINGYAN.format("Open it.", '<img data-src="1.png">') + "</li>"
        + JINGYAN.format("Save it.", '<img src="2.png">') + "</li></ol>",
        "".join(f'<p itemtype="https://schema.org/HowToStep">{t} it.<img src="{n}.png"></p>' for n, t in ((1, "Open"), (2, "Save"))),  # noqa: E501
        '<h2>Step 1</h2><p>Open it.<img width="16" src="i.png"></p><img src="1.png"><h2>Step 2</h2><p>Save it.</p>'
        '<img src="2.png"><h2>Comments</h2><p>Thanks</p>',
        '<nav><ol><li><img src="h.png"></li><li>Home</li></ol></nav><ol><li>Open it.<img src="1.png"></li>'
        '<li>Save it.<img src="2.png"></li></ol>',
    ],
    ids=["json-ld", "jingyan", "microdata", "headings", "list"],
)  # fmt: skip
def test_markups(page):
    (method,) = parse_article(page.encode("gbk")).methods
    assert [(step.text[-8:], step.images) for step in method.steps] == [
        ("Open it.", ("1.png",)),
        ("Save it.", ("2.png",)),
    ]


def test_a_fetched_article_honours_robots_txt(tmp_path):
    steps = '<ol><li>click<img src="1.png"></li><li>click<img src="moved.png"></li><li>click<img src="data:;base64,{}"></li></ol>'  # noqa: E501
    files = {
        "/robots.txt": "User-agent: *\nDisallow: /*secret",
        "/how/a": steps.format(base64.b64encode(picture("red")).decode()),
    }
    files |= {"/how/1.png": picture("white"), "/how/moved.png": (302, "/a/secret.png")}
    with website(files) as site, Loopback(models) as server:
        addresses = [f"{site.url}/how/a", f"{site.url}/how/a#top", f"{site.url}/secret"]
        summary = mine(addresses, tmp_path, server, route="tongui", **QUICK).summary()
    assert set(site.requests) == set(files) and site.requests.count("/how/a") == 1
    assert (summary["duplicates"], summary["steps"]) == (1, 2)
    assert ["robots.txt" in reason for reason in reasons(tmp_path)] == [True, True]


def test_a_saved_page_reaches_neither_other_files_nor_the_private_network(tmp_path):
    (tmp_path / "private.png").write_bytes(picture("red"))
    (folder := tmp_path / "in").mkdir()
    with website({"/1.png": picture("red")}) as site, Loopback(models) as server:
        items = "".join(f'<li>click<img src="{address}"></li>' for address in ("../private.png", f"{site.url}/1.png"))
        (folder / "a.html").write_text(f'<link rel="canonical" href="{site.url}"><ol>{items}</ol>')
        mine([folder], tmp_path / "out", server, route="tongui")
    assert not site.requests and not records(tmp_path / "out") and len(reasons(tmp_path / "out")) == 2


@pytest.mark.parametrize(
    ("robots", "seconds"), [((404, ""), 6), ("User-agent: *\nCrawl-delay: 10", 22), ((503, ""), None)]
)
def test_the_pace_of_fetching(tmp_path, robots, seconds, fake_clock):
    start = fake_clock.now
    with website({"/robots.txt": robots, "/1": "a", "/2": "b", "/3": "c"}) as site:
        web = Web(tmp_path, Ledger(tmp_path), delay=2)
        if seconds is None:
            with pytest.raises(Unavailable, match="503"):
                web.get(f"{site.url}/1", site.url)
            return
        assert [web.get(f"{site.url}/{n}", site.url).read_text() for n in "1231"] == list("abca")
    assert fake_clock.now - start == pytest.approx(seconds)


def test_search_expands_keywords_and_drops_duplicates(tmp_path):
    files = {}
    with (
        website(files) as site,
        Loopback(lambda question: {"phrases": ["sum", "sort & filter", "lost", "extra"]}) as server,
    ):
        files["/?q=Calc+sum"] = feed(f"{site.url}/a.mp4", f"{site.url}/b.mp4")
        files["/?q=Calc+sort+%26+filter"] = feed(f"{site.url}/b.mp4", f"{site.url}/c.mp4")
        found = search(["Calc"], ["sum"], [site.url + "/?q={query}"], 3, tmp_path, settings_for(server, **QUICK))
        with pytest.raises(InputError, match="unknown site"):
            search(["Calc"], [], ["vimeo"], 0, tmp_path, settings_for(server))
    assert [found[name] for name in ("queries", "videos", "duplicates", "rejected")] == [3, 3, 1, 1]
    assert [source.title for source in Finder(tmp_path).find([found["table"]])] == ["a.mp4", "b.mp4", "c.mp4"]


def test_yt_dlp_knows_both_searches():
    from yt_dlp.extractor import get_info_extractor

    from data_prep.mining.tongui.search import SITES

    assert get_info_extractor("YoutubeSearch").suitable(SITES["youtube"])
    assert get_info_extractor("BiliBiliSearch").suitable(SITES["bilibili"])


@pytest.mark.parametrize(
    ("counts", "expected"),
    [
        ([0, 10_000, 0], [0]),
        ([0, 10_001, 0], [0, 2]),
        ([20_000, 0, 20_000, 0], [3]),
        ([20_000, 0, 0, 20_000], [1]),
    ],
)
def test_the_papers_keyframe_thresholds(counts, expected):
    assert list(still_starts(counts)) == expected


def test_the_papers_keyframes_follow_its_clicks(short):
    click = next(action for action in short.actions if action.type == "click" and "field" not in action.description)
    found = list(by_background_subtraction(Video(short.path), click.time - 0.9, click.time + 8))
    assert found[0].shown < click.time < found[1].shown


def test_a_screen_shown_for_under_half_a_second_is_no_keyframe():
    changes = [Change(start, start, Box(0, 0, 1, 1), 1, True, False) for start in (1, 1.5, 1.99, 5)]
    scan = Scan(duration=9, size=(9, 9), times=[], changes=changes, moves=[])
    assert list(from_scan(scan, 1, 5)) == [(0, 1), (1, 1.5)]


@pytest.mark.parametrize(("seconds", "kept"), [(599, 1), (600, 0)])
def test_the_length_limit(tmp_path, seconds, kept):
    (tmp_path / "t.csv").write_text(f"id,title,duration\naaaaaaaaaaa,A,{seconds}")
    with Loopback(models) as server:
        report = mine(
            [tmp_path / "t.csv"], tmp_path / "o", server, route="tongui", select_only=True, metadata={"enabled": False}
        )
    assert report.summary()["selected"] == kept


@pytest.mark.long
@pytest.mark.skipif(not shutil.which("espeak-ng"), reason="needs espeak-ng")
def test_whisper_captions_a_video_that_has_none(short, tmp_path, hub_model):
    sound = np.zeros(40 * RATE, np.float32)
    for second, sentence in (
        (1, "First, click on the file menu."),
        (32, "Then press the red button to save your work."),
    ):
        subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", tmp_path / "a.wav", sentence], check=True)
        with wave.open(str(tmp_path / "a.wav")) as file:
            spoken, rate = np.frombuffer(file.readframes(-1), np.int16) / 32768, file.getframerate()
        spoken = np.interp(np.arange(0, len(spoken), rate / RATE), np.arange(len(spoken)), spoken)
        sound[second * RATE :][: len(spoken)] = spoken
    add_sound(short.path, sound, tmp_path / "a.mp4")
    with Loopback(lambda q: {"task": "Save", "steps": []} if q.schema == "Outline" else models(q)) as server:
        mine(
            [tmp_path / "a.mp4"],
            tmp_path / "out",
            server,
            route="tongui",
            whisper=str(hub_model("openai/whisper-tiny")),
        )
    heard = json.loads(next(tmp_path.glob("out/work/speech*/*")).read_text())["captions"]
    assert "file menu" in heard[0][2].lower() and heard[0][0] < 2
    assert "save your work" in heard[-1][2].lower() and heard[-1][1] > 32
    assert heard[0][2] in server.answered[-1].text
