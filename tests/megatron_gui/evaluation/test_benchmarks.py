"""Benchmarks' own files to scores."""

import json

import pytest

from data_prep.errors import InputError
from data_prep.importers.protobuf import message_class
from data_prep.records.actions import Action
from data_prep.records.images import read_size
from data_prep.samples.dialects import DIALECTS
from data_prep.samples.resize import QWEN_RULE
from megatron_gui.evaluation.benchmarks.android_control import FOREST
from megatron_gui.evaluation.results import Scored, mean_and_error, summarise
from megatron_gui.evaluation.run import Request, read_cases, score_predictions
from tests.datasets import DATASETS, TARGET, aitw_step, android_episode, save, tfrecord
from tests.processes import cli
from tests.records import screen, trajectory


def android_control(*ids):
    forest = message_class(FOREST)()
    node = forest.windows.add().tree.nodes.add(text=b"Red")
    node.bounds.left, node.bounds.top, node.bounds.right, node.bounds.bottom = 280, 40, 320, 60
    episodes = [android_episode(id) | {"accessibility_trees": [forest.SerializeToString()] * 3} for id in ids]
    for episode in episodes[1:]:
        episode["actions"] = [
            '{"action_type": "long_press", "x": 300, "y": 50}',
            '{"action_type": "open_app", "app_name": "A"}',
        ]
    return {"android_control-00000-of-00001": tfrecord(episodes), "splits.json": {"test": ids}}


G = {"image_path": "a.png", "image_size": [400, 200], "instruction": "red"}
SHAPES = {"bbox": [280, 40, 40, 20], "polygon": [0, 0, 400, 0, 400, 20, 60, 20, 60, 200, 0, 200], "refusal": [0] * 4}
SCREENSPOT = DATASETS["screenspot"][0]
FILES = {
    "aitw": {
        "splits/standard.json": {"test": ["7"]},
        "general/general-00000-of-00001": tfrecord([aitw_step(0, 4, TARGET[::-1], TARGET[::-1]), aitw_step(1, 10)]),
        "install/install-00000-of-00001": tfrecord([aitw_step(0, 4, (0.8, 0.5), (0.2, 0.5), length=1)]),
    },
    "android_control": android_control(1, 2),
    "cagui": DATASETS["cagui"][0],
    "mind2web": {name.replace("train", "test_task"): value for name, value in DATASETS["mind2web"][0].items()},
    "osworld_g": {
        "OSWorld-G.json": [G | {"id": type, "box_type": type, "box_coordinates": c} for type, c in SHAPES.items()],
        "OSWorld-G_refined.json": [{}],
        "classification_result.json": {
            "classified": {"text": [{"id": "bbox"}], "fine": [{"id": "bbox"}, {"id": "polygon"}]}
        },
        "images/a.png": None,
    },
    "records": {"r.jsonl": [screen(descriptions=["a", "b"]), trajectory(["a.png"] * 2)], "a.png": None},
    "screenspot": {"screenspot_web.json": SCREENSPOT["v2.json"], "screenspot_web_v2.json": [{}], "a.png": None},
    "screenspot_v2": {"screenspot_web.json": [{}], "screenspot_web_v2.json": SCREENSPOT["v2.json"], "a.png": None},
}


def scored(request, tmp_path, rows):
    return score_predictions(request, save(tmp_path, {"p.jsonl": rows}) / "p.jsonl").summary


def check_truth_through_every_dialect(request, tmp_path, scripted):
    cases = read_cases(request, tmp_path)
    for name, dialect in DIALECTS.items():
        replies = []
        for case in cases:
            speaker, size = dialect.on(case.question.platform), QWEN_RULE.resized(read_size(case.question.screen))
            points = case.question.grounding and case.truth.point
            replies.append(
                speaker.render_point(points, "it", size) if points else speaker.render_action(case.truth, size)
            )
        answers = scripted(replies, name).answer([case.question for case in cases])
        rows = [
            {"id": c.id, "action": a.action.model_dump(exclude_none=True)} for c, a in zip(cases, answers, strict=True)
        ]
        summary = scored(request, tmp_path, rows)
        assert (summary["accuracy"], summary["correct"], summary["missing"]) == (1, len(cases), 0), name
    return cases


@pytest.mark.parametrize(
    ("benchmark", "options", "count"),
    [
        *[("aitw", {}, 3), ("cagui", {}, 3), ("mind2web", {}, 1), ("osworld_g", {}, 3), ("records", {}, 4)],
        *[("screenspot", {}, 3), ("screenspot_v2", {}, 3), ("android_control", {}, 4)],
        ("android_control", {"protocol": "agentcpm"}, 5),
        ("android_control", {"protocol": "UGround", "level": "low"}, 6),
    ],
)
def test_the_truth_scores_full_marks_through_every_dialect(benchmark, options, count, tmp_path, scripted):
    request = Request(benchmark, save(tmp_path / "in", FILES[benchmark]), options=options)
    cases = check_truth_through_every_dialect(request, tmp_path, scripted)
    assert len(cases) == count and ("Next step: Press red" in cases[0].question.text) == ("level" in options)
    wrong = scored(request, tmp_path, [{"id": case.id, "point": [0.99, 0.99]} for case in cases])
    assert wrong["correct"] == 0 and wrong.get("protocol") == options.get("protocol", wrong.get("protocol"))


@pytest.mark.parametrize(("benchmark", "count"), [("agentnetbench", 7), ("osworld_g", 16), ("screenspot", 4)])
def test_the_real_truth_scores_full_marks_through_every_dialect(benchmark, count, samples, tmp_path, scripted):
    assert len(check_truth_through_every_dialect(Request(benchmark, samples / benchmark), tmp_path, scripted)) == count


def test_a_real_models_predictions_score_as_its_authors_report(samples):
    folder = samples / "screenspot_pro"
    found = json.loads(
        cli("eval", "screenspot_pro", "--data", folder, "--predictions", folder / "predictions.jsonl", "--json").stdout
    )
    assert (found["correct"], found["total"], found["accuracy"]) == (1060, 1581, 1060 / 1581)
    assert sum(part["total"] for part in found["breakdown"]["group and type"].values()) == 1581


def test_missing_and_unparsable_answers_are_wrong_and_counted_without_images(tmp_path):
    request = Request("osworld_g", save(tmp_path / "in", {k: v for k, v in FILES["osworld_g"].items() if v}))
    rows = [{"id": "refusal", "point": [-1, -1]}, {"id": "bbox", "point": None}, {"id": "stray", "point": TARGET}]
    found = scored(request, tmp_path, rows)
    assert [found[name] for name in ("correct", "total", "missing", "unparsable", "unknown_ids")] == [1, 3, 1, 1, 1]
    assert {name: part["total"] for name, part in found["breakdown"]["category"].items()} == {"fine": 2, "text": 1}
    assert scored(request, tmp_path, [{"id": "refusal", "point": [-1, 0.5]}])["correct"] == 0


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ([{"id": "bbox", "point": [300, 50]}], "look like pixels"),
        ([{"id": "bbox", "point": TARGET}] * 2, r"p\.jsonl:2: id bbox comes twice"),
        ([{"id": "bbox", "pred": TARGET}], "neither `point` nor `action`"),
        ([{"id": "bbox", "point": [0.1, 0.2, 0.3, 0.4]}], r"p\.jsonl:1"),
        ([{"id": 0, "point": TARGET}], "the first case is 'bbox'"),
    ],
)
def test_predictions_that_would_be_misread_are_refused(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        scored(Request("osworld_g", save(tmp_path / "in", FILES["osworld_g"])), tmp_path, rows)


def test_aitw_averages_its_subsets_and_agentcpm_takes_no_long_press(tmp_path):
    rows = [{"id": "install/7/0", "action": {"type": "scroll", "direction": "up"}}]
    found = scored(Request("aitw", save(tmp_path / "a", FILES["aitw"])), tmp_path, rows)
    assert (found["correct"], found["total"], found["accuracy"]) == (1, 3, 0.5)
    rows = [{"id": "2/0", "action": Action(type="long_press", point=TARGET).model_dump()}]
    folder = save(tmp_path / "b", FILES["android_control"])
    correct = [
        scored(Request("android_control", folder, options={"protocol": p}), tmp_path, rows)["correct"]
        for p in ("os_atlas", "agentcpm")
    ]
    assert correct == [1, 0]


def test_training_episodes_are_never_scored_unasked(tmp_path):
    folder = save(tmp_path, {name: value for name, value in android_control(1).items() if name != "splits.json"})
    with pytest.raises(InputError, match=r"splits\.json is missing"):
        read_cases(Request("android_control", folder), tmp_path, "unused")
    assert read_cases(Request("android_control", folder, options={"split": "all"}), tmp_path, "unused")


def test_whole_episodes_and_the_interval():
    def cases(*episodes):
        return [
            Scored("", {"accuracy": step}, 1, str(number), {})
            for number, steps in enumerate(episodes)
            for step in steps
        ]

    found = summarise(cases([1, 1], [1, 0, 1, 1], [0]), episodes=True)
    assert (found["accuracy"], found["episode_success"], found["goal_progress"]) == pytest.approx(
        (5 / 7, 1 / 3, 1.25 / 3)
    )
    alone = summarise(cases(*[[1]] * 81, *[[0]] * 182), False)["interval"]
    assert list(alone.values()) == pytest.approx([0.2553, 0.3662], abs=1e-4)
    repeated = summarise(cases(*[[1] * 5] * 81, *[[0] * 5] * 182), False)[
        "interval"
    ]  # Five times the steps say no more.
    assert repeated == pytest.approx(alone, abs=1e-3)
    assert mean_and_error([1, 0, 0, 1], [1] * 4, list("abcd")) == pytest.approx((0.5, (1 / 3 / 4) ** 0.5))
