import json
from itertools import combinations

import pytest
from PIL import Image, ImageDraw

from data_prep.curation.likeness import changed_cells, thumbnail
from data_prep.curation.run import curate
from data_prep.errors import InputError
from data_prep.importers.run import import_dataset
from data_prep.records.jsonl import read_lines
from data_prep.records.rejects import read_rejects
from tests.datasets import outputs, save
from tests.records import chat, screen, trajectory


def ids(folder):
    records = [line.record() for line in read_lines(folder / "records.jsonl")]
    assert all((folder / image).is_file() for record in records for image in record.images)
    return [record.id for record in records]


def test_a_duplicate_has_the_same_labels_on_the_same_screens(tmp_path):
    records = [
        screen("first"),
        screen("a copy", "copy.jpg") | {"source": {"dataset": "another"}},
        screen("other words", descriptions=["Open"]),
        screen("other place", point=(0.51, 0.5)),
        screen("other screen", "b.png"),
        trajectory(["a.png", "b.png"], "steps"),
        trajectory(["copy.jpg", "b.png"], "the same steps"),
        trajectory(["b.png", "a.png"], "other steps"),
        chat("Q", "A", id="text"),
        chat("Q", "A", id="the same text"),
        screen("lost", "nowhere.png"),
        screen("other screen again", "b.png"),
    ]
    save(tmp_path / "in", {"a.png": None, "r.jsonl": records, "b.png": None})
    Image.open(tmp_path / "in" / "a.png").resize((600, 300)).save(tmp_path / "in" / "copy.jpg", quality=60)
    totals = curate([tmp_path / "in"], out := tmp_path / "deep" / "out")
    assert totals == {"train": 7, "validation": 0, "duplicates": 4, "benchmark_screens": 0, "rejected": 1}
    assert ids(out) == ["first", "other words", "other place", "other screen", "steps", "other steps", "text"]
    assert [r.reason.rpartition(":")[2] for r in read_rejects(out) if "repeats" in r.reason] == ["1", "6", "9", "5"]

    before = outputs(out)
    assert curate([tmp_path / "in"], out) == totals and outputs(out) == before
    with pytest.raises(InputError, match="would be replaced"):
        curate([out], out)


@pytest.mark.parametrize("as_records", [False, True])
def test_real_benchmark_screens_are_found_when_shrunk_compressed_and_under_a_cursor(samples, tmp_path, as_records):
    leaked, others = sorted(samples.glob("osworld_g/images/*")), sorted(samples.glob("osworld_runs/*/step_[04]*"))
    for number, path in enumerate(leaked):
        image = Image.open(path).convert("RGB")
        ImageDraw.Draw(image).polygon([(900, 500), (900, 519), (912, 513)], "black", "white")
        image.resize((image.width // 2, image.height // 2)).save(tmp_path / f"{number}.jpg", quality=50)
    records = [screen(path.name, str(path)) for path in others]
    records += [trajectory([str(others[0]), f"{number}.jpg"]) for number in range(len(leaked))]
    benchmark = samples / "osworld_g"
    if as_records:
        benchmark = import_dataset("osworld_g", benchmark, tmp_path / "benchmark").path.parent
    totals = curate([save(tmp_path, {"r.jsonl": records})], tmp_path / "out", [benchmark])
    assert (totals["benchmark_screens"], totals["train"]) == (len(leaked), len(others)) == (4, 4)
    assert [reject.reason.rpartition("/")[2] for reject in read_rejects(tmp_path / "out")] == [p.name for p in leaked]


def test_the_real_screens_of_one_episode_are_not_copies_of_each_other(samples):
    thumbnails = list(map(thumbnail, samples.glob("agentnetbench/images/*")))
    assert sum(changed_cells(a, b) == 0 for a, b in combinations(thumbnails, 2)) == 0


def test_a_video_stays_on_one_side_of_the_split(tmp_path):
    records = [
        trajectory(["a.png"], f"{n % 200}-{n}", f"Task {n}") | {"source": {"video": n % 200}} for n in range(600)
    ]
    save(tmp_path / "in", {"r.jsonl": records, "a.png": None})
    curate([tmp_path / "in"], tmp_path / "out", validation=0.25)
    train, held = ({id.partition("-")[0] for id in ids(tmp_path / "out" / side)} for side in ("", "validation"))
    assert train.isdisjoint(held) and len(train | held) == 200 and 35 < len(held) < 65

    (tmp_path / "in" / "r.jsonl").write_text("\n".join(map(json.dumps, records[:99:-1])))
    curate([tmp_path / "in"], tmp_path / "out", validation=0.25)
    assert {id.partition("-")[0] for id in ids(tmp_path / "out" / "validation")} == held
