import pytest

from data_prep.importers.run import import_dataset
from data_prep.records.jsonl import read_lines
from data_prep.records.targets import targets
from data_prep.review import records as record_statistics
from data_prep.review.intervals import wilson
from data_prep.review.statistics import statistics
from tests.datasets import save
from tests.records import screen, trajectory


def test_records_are_counted_as_pack_would_count_them(pack, tmp_path, model):
    licensed = {"platform": "Web", "app": "Mail", "source": {"dataset": "D", "licence": "MIT"}}
    records = [trajectory(["a.png"] * steps) | licensed for steps in (1, 2, 9)]
    records += [screen(), screen(point=(30, 0.5)), screen(point=(412, 0.5)), screen(image="no/such.png")]
    packed, found = statistics(pack(*records).folder), statistics(tmp_path, str(model))
    assert found["objectives"] == packed["objectives"]
    assert (found["records"], found["rejected"], found["steps"], found["actions"]) == (5, 2, 12, {"click": 12})
    assert [found[name] for name in ("platforms", "apps", "licences")] == [
        {n: 3, "unknown": 2} for n in ("web", "Mail", "MIT")
    ]
    assert found["steps_per_trajectory"] == {"mean": 4, "median": 2, "p90": 9, "max": 9}
    assert list(found["rejects_by_reason"].values()) == [2] and list(packed["rejects_by_reason"].values()) == [2, 1]
    assert found["warnings"] == ["`pack` would reject 1 of the sampled records: image _ is missing"]


def test_a_sample_stands_for_the_whole(tmp_path, monkeypatch):
    save(tmp_path, {"r.jsonl": [screen()] * 500, "a.png": None})
    whole = statistics(tmp_path)
    monkeypatch.setattr(record_statistics, "SAMPLED_RECORDS", 50)
    sampled = statistics(tmp_path)
    assert 25 < sampled["sampled_records"] < 75 and sampled["objectives"] == whole["objectives"]
    assert whole["objectives"]["ground"]["tokens"] > 500 * 14 * 7


def test_tiny_targets_and_points_outside_their_boxes_are_warned_of(tmp_path):
    element = {"description": "x", "box": [0.7, 0.2, 0.72, 0.24], "point": [0.22, 0.71]}
    save(tmp_path, {"r.jsonl": [{"id": 1, "image": "a.png", "elements": [element]}], "a.png": None})
    (outside,), (tiny, _) = (statistics(tmp_path, None, tokens)["warnings"] for tokens in (None, 8))
    assert "do not hold their own point" in outside and "shrink below 4 pixels" in tiny


def test_swapped_axes_are_seen_on_real_screenshots(samples, tmp_path):
    for format in ("osworld_g", "screenspot", "osworld_run", "aitz", "agentnetbench"):
        import_dataset(format, samples / format.replace("_run", "_runs"), tmp_path)
    records = [line.record() for path in tmp_path.glob("*.jsonl") for line in read_lines(path)]
    places = [(r.images[t.image], t.point) for r in records for t in targets(r)]
    for order, swapped in ((1, False), (-1, True)):
        save(tmp_path, {"all.jsonl": [screen(image=image, point=point[::order]) for image, point in places]})
        assert any("look swapped" in line for line in statistics(tmp_path / "all.jsonl")["warnings"]) == swapped


def test_wilsons_interval():
    assert wilson(81, 263) == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert wilson(0, 20) == pytest.approx((0, 0.1611), abs=1e-4)
