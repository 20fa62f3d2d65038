"""Large inputs: streamed, cut into units, resumed after a kill, and the same for any number of workers."""

import json
import signal
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from data_prep.errors import InputError
from data_prep.importers import units
from data_prep.importers.run import import_dataset
from data_prep.jobs.runner import Runner
from data_prep.records import arrays
from tests.datasets import ELEMENT, imported, outputs, save

ROWS = [{"img_filename": f"{n % 3}.png", **ELEMENT, "instruction": f"保存 {n}"} for n in range(40)]
IMAGES = dict.fromkeys(["0.png", "1.png", "2.png"])
scalars = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text('a"\\,]}[ é保\n')
values = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=8)


@given(st.lists(values), st.sampled_from([None, 1]), st.booleans(), st.integers(1, 40))
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
def test_an_array_streams_from_any_element(tmp_path, monkeypatch, elements, indent, escaped, chunk):
    monkeypatch.setattr(arrays, "CHUNK", chunk)
    text = json.dumps(elements, indent=indent, ensure_ascii=escaped)
    (path := tmp_path / "a.json").write_text(f" {text}\n", encoding="utf-8-sig", newline="\r\n")
    found = list(arrays.read_elements(path))
    assert [json.loads(content) for _, content in found] == elements
    assert all(list(arrays.read_elements(path, offset)) == found[n:] for n, (offset, _) in enumerate(found))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('[{"a": 1}, {"a": ', "cut short"),
        ('[{"a": 1} {"a": "' + "x" * 99 + '"}]', "Expecting ','"),
        ("[{'a': 1}," + " 1," * 99 + "1]", "double quotes"),
        ("[1][2]", "more follows"),
        ("[" * 200_000 + "]", "nested too deeply"),
        ('["' + "x" * 2**22 + '"]', "larger than the limit"),
    ],
    ids=range(6),
)
def test_a_broken_array_is_refused_by_name(tmp_path, monkeypatch, text, cause):
    monkeypatch.setattr(arrays, "MAX_ELEMENT_BYTES", 2**20)
    with pytest.raises(InputError, match=rf"a\.json: .*{cause}"):
        import_dataset("os_atlas", save(tmp_path / "in", {"a.json": text.encode()}), tmp_path / "out")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl"])
def test_units_and_workers_do_not_change_the_records(tmp_path, monkeypatch, name):
    source = save(tmp_path / "in", {name: [*ROWS[:25], {}, *ROWS[25:]], **IMAGES})
    whole, (reject,) = imported("os_atlas", source, tmp_path / "a" / "out")
    assert len(whole) == 40 and (reject.line or reject.item) == 26
    monkeypatch.setattr(units, "UNIT_BYTES", 500)
    import_dataset("os_atlas", source, tmp_path / "b" / "out", runner=Runner(2))
    assert len(list(tmp_path.glob("b/out/imports/*/*.records"))) > 5
    assert outputs(tmp_path / "a" / "out") == outputs(tmp_path / "b" / "out")


def test_a_rerun_notices_a_found_image_a_changed_file_and_another_option(tmp_path):
    source, out = save(tmp_path / "in", {"a.json": ROWS[:2], "0.png": None}), tmp_path / "out"
    assert [len(part) for part in imported("os_atlas", source, out)] == [1, 1]
    assert [len(part) for part in imported("os_atlas", save(source, IMAGES), out)] == [2, 0]
    assert len(imported("os_atlas", save(source, {"a.json": ROWS[:3]}), out)[0]) == 3
    records, _ = imported("os_atlas", source, out, images=save(tmp_path / "other", IMAGES))
    assert records[0].image == "../other/0.png"


KILLED_AT_THE_THIRD_MARKER = """
import os, sys
from data_prep.importers import units as imports
from data_prep.jobs import markers
from data_prep.records import units
from megatron_gui.cli.main import app

imports.UNIT_BYTES, units.MAX_IMAGES, write, left = 500, 5, markers.write_text, iter(range(int(sys.argv.pop(1))))
markers.write_text = lambda *arguments: write(*arguments) if next(left, None) is not None else os.kill(os.getpid(), 9)
app()
"""


@pytest.mark.parametrize("command", ["import", "pack"])
def test_a_killed_command_goes_on_where_it_was(tmp_path, model, command):
    source = save(tmp_path / "in", {"a.json": ROWS, **IMAGES})
    import_dataset("os_atlas", source, tmp_path / "records")
    words = ["os_atlas", source] if command == "import" else [tmp_path / "records", "--model", model]

    def run(out, markers):
        arguments = [markers, command, *words, "--out", tmp_path / out, "--workers", 1]
        return subprocess.run([sys.executable, "-c", KILLED_AT_THE_THIRD_MARKER, *map(str, arguments)]).returncode

    def finished():
        paths = sorted(path for path in (tmp_path / "killed").rglob("*00000[01].*"))
        return [(path, path.stat().st_ino, path.stat().st_mtime_ns) for path in paths]

    assert run("killed", 2) == -signal.SIGKILL
    assert not list((tmp_path / "killed").glob("*.json*")) and len(before := finished()) == 6
    assert run("killed", 99) == run("unbroken", 99) == 0
    assert finished() == before and outputs(tmp_path / "killed") == outputs(tmp_path / "unbroken")
