import csv
import io
import json
import shutil
import subprocess
import sys

import av
import numpy as np
import pytest

from data_prep.errors import InputError
from data_prep.mining.excerpt import Excerpt
from data_prep.mining.sources.captions import Caption, captions_by_video, read_captions
from data_prep.mining.sources.find import Finder
from data_prep.mining.sources.sound import RATE, add_sound, read_sound
from data_prep.mining.sources.source import url_id
from data_prep.video.clips import Timeline
from data_prep.video.reader import Video
from tests.mining import filtered, log_annotator, mine, reasons, records, website
from tools.loopback import Loopback

ROWS = [
    {"url": "https://example.org/a", "title": 'Say "hi", twice', "tags": ["x", "y"], "duration": 253.0},
    {"url": "https://example.org/b", "title": "两行\n文字", "tags": [], "duration": None},
]


def find(*names, out="out"):
    finder = Finder(names[0].parent / out)
    return list(finder.distinct(finder.find(list(map(str, names)))))


def write_csv(path, encoding="utf-8", header=("url", "title", "tags", "duration"), duration=253, **dialect):
    with path.open("w", encoding=encoding, newline="") as file:
        rows = [header, [ROWS[0]["url"], ROWS[0]["title"], "x, y", duration], [], [ROWS[1]["url"], ROWS[1]["title"]]]
        csv.writer(file, **dialect).writerows(rows)
    return path


def test_every_kind_of_table_gives_the_same_sources(tmp_path):
    pyarrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    parquet.write_table(pyarrow.Table.from_pylist(ROWS), tmp_path / "a.parquet")
    (tmp_path / "a.jsonl").write_text("\r\n\r\n".join(map(json.dumps, ROWS)), encoding="utf-8-sig")
    expected = find(tmp_path / "a.jsonl")
    assert [(source.title, source.tags, source.duration) for source in expected] == [
        tuple(r.values())[1:] for r in ROWS
    ]
    for table in (
        tmp_path / "a.parquet",
        write_csv(tmp_path / "a.csv"),
        write_csv(
            tmp_path / "b.CSV", "utf-8-sig", ("URL", " Video Title", "Keywords", "Length"), "4:13", delimiter=";"
        ),
        write_csv(tmp_path / "d.csv", duration="253,0"),
        write_csv(tmp_path / "c.tsv", duration="PT4M13S", delimiter="\t"),
    ):
        assert find(table) == expected


def test_a_bad_row_spoils_only_itself(tmp_path):
    rows = ['{"id": "dQw4w9WgXcQ"}', "{", "[]", '{"title": "x"}', '{"url": "file:///a"}', '{"path": "gone.mp4"}']
    rows += ['{"url": "https://example.org/a", "duration": "long"}', '{"url": "https://youtu.be/dQw4w9WgXcQ?t=3"}']
    (tmp_path / "t.jsonl").write_text("\n".join(rows))
    source, *rejects = find(tmp_path / "t.jsonl")
    assert source.url == "https://www.youtube.com/watch?v=dQw4w9WgXcQ"
    assert [reject.line for reject in rejects] == [2, 3, 4, 5, 6, 7]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", b"My videos\nurl\n", "must name the columns"),
        ("a.csv", "url,title\nhttps://a.b,é".encode("cp1252"), "not UTF-8"),
        ("a.csv", b'url,title\nhttps://a.b,"open\nhttps://a.c,x\n', "quotation marks"),
        ("a.parquet", b"url", "not Parquet"),
        ("a.jsonl", b"[\n]", "JSON array"),
        ("a.html", b"", "only --route tongui"),
    ],
)
def test_an_unreadable_table_is_named(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        find(tmp_path / name)


def test_ids():
    assert url_id("https://m.youtube.com/watch?list=L&v=dQw4w9WgXcQ") == url_id("https://youtu.be/dQw4w9WgXcQ")
    parts = [url_id(f"https://www.bilibili.com/video/BV1xx411c7mD{query}") for query in ("", "/?p=1", "?a=b&p=12")]
    assert parts[0] == parts[1] != parts[2]


def test_real_info_files_and_captions(samples, tmp_path):
    shutil.copy(samples / "metadata/sample_mp4.info.json", tmp_path / "a.b [x].info.json")
    shutil.copy(samples / "captions/youtube_dl.vtt", tmp_path / "a.b [x].en.vtt")
    (tmp_path / "a.b [x].MP4").touch()
    (source,) = find(tmp_path)
    assert (source.id, source.duration, source.named) == ("youtube:dQw4w9WgXcQ", 212, False)
    spoken = " ".join(caption.text for caption in read_captions(source.captions))
    assert spoken == "yeah what this will happen is I'm telling"
    assert read_captions(samples / "captions/sample.srt")[1] == Caption(7, 11.89, "Caption text #2")


@pytest.mark.parametrize(
    "text",
    [
        "1\n00:00:01,000 --> 00:00:02,500\n<i>Press</i> <Enter>\n& go\n\n2\n01:00:03,000 --> 01:00:04,000\n42\n",
        "\ufeff1\r\n0:00:01.0-->0:00:02.5\r\nPress <Enter> & go\r\n2\r\n01:00:03,000 --> 01:00:04,000\r\n42",
        "WEBVTT\n\na\n00:01.000 --> 00:02.500 line:0\n<v Al>Press &lt;Enter&gt; &amp; go\n\nNOTE x\n\n01:00:03.000 --> 01:00:04.000\n42\n\n",  # noqa: E501
    ],
)
def test_captions_as_people_save_them(tmp_path, text):
    (tmp_path / "a.srt").write_bytes(text.encode())
    assert read_captions(tmp_path / "a.srt") == [(1, 2.5, "Press <Enter> & go"), (3603, 3604, "42")]


def test_captions_in_the_videos_own_language_come_first():
    names = ["a.de.vtt", "a.en-US.vtt", "a.zh-Hans.srt", "a.2.vtt"]
    assert [captions_by_video(names, language)["a"] for language in (None, "zh")] == names[1:3]


def test_a_clip_carries_the_sound_of_its_own_stretches(short, tmp_path):
    sound = np.zeros(40 * RATE, np.float32)
    sound[21 * RATE : 22 * RATE] = 0.5 * np.sin(np.arange(RATE) * 0.2)
    add_sound(short.path, sound, path := tmp_path / "a.mp4")
    assert read_sound(short.path, [(0, 30)]) is None and read_sound(path, [(0, 10)]) is None
    with av.open(io.BytesIO(Excerpt(Video(path), "", Timeline(((5, 7), (20, 24)))).mp4())) as clip:
        loud = [frame.time for frame in clip.decode(audio=0) if np.abs(frame.to_ndarray()).max() > 0.2]
    assert (loud[0], loud[-1]) == pytest.approx((3, 4), abs=0.15)


def test_only_videos_that_pass_the_metadata_filter_are_downloaded(short, tmp_path):
    page = '<title>A tutorial</title><video src="a.mp4"><track src="a.vtt" srclang="en" kind="subtitles"></video>'
    files = {"/a.mp4": short.path.read_bytes(), "/a.html": page, "/a.vtt": "WEBVTT\n\n00:01.000 --> 00:02.000\nHello"}
    with website(files) as site, Loopback(log_annotator(short)) as server:
        rows = ["url,title,license,duration", f"{site.url}/a.html,A tutorial,CC-BY,", f"{site.url}/cat.mp4,My cat,,"]
        rows += [f"{site.url}/long.mp4,Long tutorial,,720", f"{site.url}/gone.mp4,Lost tutorial,,"]
        (tmp_path / "t.csv").write_text("\n".join(rows))
        chosen = mine([tmp_path / "t.csv"], out := tmp_path / "out", server, select_only=True).summary()
        assert (chosen["selected"], site.requests) == (2, [])
        summary = mine([tmp_path / "t.csv"], out, server, annotator={"fps": 0.2}).summary()
        assert set(site.requests) == {"/a.html", "/a.mp4", "/a.vtt", "/gone.mp4"}
        assert (summary["mined"], summary["filtered"]) == (1, {"length": 1, "metadata": 1})
        assert "404" in reasons(out)[0] and any("] Hello" in question.text for question in server.answered)
        source = records(out)[0].source
        assert (source["licence"], source["url"], source["title"]) == ("CC-BY", f"{site.url}/a.html", "A tutorial")

        files["/gone.mp4"], site.requests[:] = files["/a.mp4"], []
        assert mine([tmp_path / "t.csv"], out, server, annotator={"fps": 0.2}).summary()["mined"] == 2
        assert set(site.requests) == {"/gone.mp4"} and not reasons(out)


def test_an_address_is_judged_by_what_yt_dlp_finds(short, tmp_path):
    page = '<title>Two tutorials</title><video src="a.mp4"></video><video src="b.mp4"></video>'
    with website({"/": page, "/cat.mp4": short.path.read_bytes()}) as site, Loopback(log_annotator(short)) as server:
        summary = mine([site.url, f"{site.url}/cat.mp4"], tmp_path, server, select_only=True).summary()
    assert (summary["sources"], summary["selected"], summary["filtered"]) == (3, 2, {"metadata": 1})


def test_a_named_file_skips_the_metadata_filter(short, tmp_path):
    (videos := tmp_path / "videos").mkdir()
    video = shutil.copy(short.path, videos / "a.mp4")
    (videos / "a.info.json").write_text('{"title": "My cat"}')
    with Loopback(log_annotator(short)) as server:
        assert mine([videos], tmp_path / "a", server, select_only=True).summary()["selected"] == 0
        assert mine([video], tmp_path / "b", server, select_only=True).summary()["selected"] == 1
    assert len(server.answered) == 1 and filtered(tmp_path / "a")[0]["stage"] == "metadata"


@pytest.mark.long
@pytest.mark.parametrize("kind", ["csv", "parquet"])
def test_rows_stream_in_flat_memory(tmp_path, kind):
    def peak(rows):
        command = [sys.executable, "-m", "tools.bench_mining", "--rows", str(rows), "--kind", kind]
        return json.loads(subprocess.check_output([*command, "--out", tmp_path / str(rows)]))

    few, many = peak(30_000), peak(200_000)
    assert many["selected"] == 200_000 and many["peak_mib"] < few["peak_mib"] + 15
