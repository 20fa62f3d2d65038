import json
import shutil
from collections import Counter

import pytest
from PIL import Image

from data_prep.errors import InputError
from data_prep.importers import android_control
from data_prep.importers.pyautogui import Interpreter, Unsayable
from data_prep.importers.run import import_dataset
from data_prep.importers.tfrecord import read_examples
from data_prep.records.actions import Action
from data_prep.records.calls import merge
from data_prep.records.geometry import Size
from data_prep.records.images import read_size
from data_prep.records.jsonl import read_lines
from data_prep.records.schema import Screen
from data_prep.records.targets import targets
from data_prep.review.drawing import answered, as_seen
from data_prep.samples.dialects import DIALECTS
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.build import build_shards
from data_prep.shards.reader import Shards
from tests.datasets import (
    BOX,
    DATASETS,
    TARGET,
    agentnet_task,
    aguvis_step,
    imported,
    save,
    screenshot,
    tar,
    wildgui_task,
)


def outline(record):
    if isinstance(record, Screen):
        return " ".join(["click"] * len(record.elements))
    names = (":".join(filter(None, (step.action.type, step.action.direction))) for step in record.steps)
    return " ".join(f"({name})" if step.context_only else name for name, step in zip(names, record.steps, strict=True))


def packed_points(records, model, dialect="video2gui"):
    """Each supervised point, read back from the shards' tokens, with the image as the model sees it."""
    build_shards([records], records / dialect, str(model), max_image_tokens=600, dialect=dialect)
    for pack in Shards(records / dialect):
        for sample in (sample for sample in pack.samples() if sample.objective != "traj"):
            (start, stop), picture = sample.supervised[-1], sample.span.pictures[-1]
            reply = ChatTokenizer(model).decode_text(sample.span.ids[start : stop - 1])
            if point := answered(DIALECTS[dialect], sample.objective, reply, picture.size).point:
                yield sample.id, point, as_seen(pack, picture)


@pytest.mark.parametrize(
    ("format", "dialect"),
    [*((name, "video2gui") for name in DATASETS), *(("wildgui", name) for name in [*DIALECTS][1:])],
)
def test_every_point_lands_on_its_target_in_the_packed_image(format, dialect, tmp_path, model):
    files, expected = DATASETS[format]
    records, rejects = imported(format, save(tmp_path / "数据 集", files), tmp_path / "out")
    assert not rejects and list(map(outline, records)) == expected
    assert all(box == pytest.approx(BOX) for record in records for _, _, box in targets(record) if box)
    points = list(packed_points(tmp_path / "out", model, dialect))
    assert points
    for _, point, image in points:
        red, green, _ = image.getpixel((point.x * image.width, point.y * image.height))
        assert red > 230 and green < 30 and point == pytest.approx(TARGET, abs=0.006)


@pytest.mark.parametrize(
    ("format", "folder", "count", "id", "pixel"),
    [
        ("screenspot", "screenspot", None, "screenspot_web-1/ground/0", (1940 + 432 / 2, 116 + 68 / 2)),
        ("osworld_g", "osworld_g", 16, "0FOB4CLBT2-0/ground/0", (1422.9 + 13.34, 326.4 + 14.2)),
        ("osworld_run", "osworld_runs", 2, "1e8df695-bd1b-45b3-b557-e7d599cf7597/action/0", (427, 273)),
    ],
)
def test_real_points_survive_packing(samples, tmp_path, model, format, folder, count, id, pixel):
    records, rejects = imported(format, samples / folder, tmp_path)
    assert not rejects and len(records) == (count or len(records))
    size = read_size(tmp_path / records[0].images[0])
    point, image = next(found[1:] for found in packed_points(tmp_path, model) if found[0] == id)
    assert point == pytest.approx((pixel[0] / size.width, pixel[1] / size.height), abs=1 / min(image.size))


def test_a_real_osworld_step_has_the_screen_before_its_action(samples, tmp_path):
    (calc, writer), _ = imported("osworld_run", samples / "osworld_runs", tmp_path)
    assert outline(calc) == "click type click type key drag finish"
    assert [image.rpartition("/")[2][:6] for image in calc.images] == [f"step_{n}" for n in range(7)]
    assert writer.steps[1].action == Action(type="drag", point=(657 / 1920, 639 / 1080), end=(657 / 1920, 739 / 1080))
    assert "pyautogui" not in calc.steps[0].thought and calc.steps[0].description.startswith("Click on cell D1")


def test_osworld_runs_that_failed_or_lack_the_first_screen(tmp_path):
    rows = [{"action": "pyautogui.click(300, 50)", "screenshot_file": f"step_{n}_x.png"} for n in (1, 2)]
    for name, result in (("passed", b"1.0\r\n"), ("failed", b"0")):
        files = {"traj.jsonl": rows, "result.txt": result, "step_1_x.png": None, "step_2_x.png": None}
        save(tmp_path / "in" / name, files)
        save(tmp_path / "tasks", {f"calc/{name}.json": {"instruction": name}})
    options = {"tasks": str(tmp_path / "tasks")}
    (record,), _ = imported("osworld_run", tmp_path / "in", tmp_path / "out", options=options)
    assert (record.task, outline(record), record.images[1]) == ("passed", "(click) click", "../in/passed/step_1_x.png")
    assert len(imported("osworld_run", tmp_path / "in", tmp_path / "out", options=options | {"failed": "True"})[0]) == 2


def test_real_labels_whose_images_are_not_at_hand(samples, tmp_path):
    rows = [row for path in samples.glob("screenspot_pro/annotations/*") for row in json.loads(path.read_bytes())]
    others = [line.json() for path in samples.glob("cagui_grounding/*") for line in read_lines(path)]
    save(tmp_path / "images", dict.fromkeys([r["img_filename"] for r in rows] + [r["image"] for r in others], b"-"))
    images = {"images": tmp_path / "images"}
    records, rejects = imported("screenspot", samples / "screenspot_pro" / "annotations", tmp_path / "a", **images)
    assert (len(records), rejects) == (1581, [])
    assert records[0].elements[0].box == pytest.approx((1774 / 3840, 1586 / 2160, 2113 / 3840, 1618 / 2160))
    records, rejects = imported("cagui_grounding", samples / "cagui_grounding", tmp_path / "b", **images)
    assert (len(records), rejects) == (len(others), [])
    assert records[0].elements[0].box == pytest.approx((1061 / 1220, 2424 / 2712, 1159 / 1220, 2522 / 2712))

    rows = json.loads((samples / "androidcontrol" / "ac_test.cut.json").read_bytes())
    actions = [android_control.action(row["gt"], Size(1440, 3120)) for row in rows]
    assert actions[:2] == [Action(type="open_app", text="Artsy"), Action(type="click", point=(334 / 1440, 2268 / 3120))]
    assert Counter(a.type for a in actions)["type"] == sum(row["gt"]["action_type"] == "input_text" for row in rows)


def test_a_real_tfrecord_and_a_damaged_one(samples, tmp_path):
    (path,) = samples.glob("tfrecord/*")
    examples = list(read_examples(path))
    assert examples and all(0 <= x <= 1 for example in examples for x in example["image/object/bbox/xmin"])
    content = path.read_bytes()
    for damaged in (content[:-9], content[:99] + bytes([content[99] ^ 1]) + content[100:]):
        (tmp_path / "x.tfrecord").write_bytes(damaged)
        with pytest.raises(InputError, match=r"x\.tfrecord: an example is damaged"):
            import_dataset("android_control", tmp_path / "x.tfrecord", tmp_path / "out")


@pytest.mark.parametrize(
    ("code", "actions"),
    [
        ("import pyautogui, time\n# Go\npyautogui.click(.1, .2, 2); time.sleep(1)",
         [("double_click", {"point": (.1, .2)})]),
        ("pyautogui.click(x=.1, y=.2, button='RIGHT')", [("right_click", {"point": (.1, .2)})]),
        ("pyautogui.moveTo(.1, .2)\npyautogui.scroll(-3)", [("scroll", {"point": (.1, .2), "direction": "down"})]),
        ("pyautogui.hscroll(page=0.1)", [("scroll", {"direction": "right"})]),
        ("pyautogui.click(.1, .2); pyautogui.write(message='C:\\data'); pyautogui.press('enter')",
         [("type", {"point": (.1, .2), "text": "C:\\data\n"})]),
        ("pyautogui.hotkey(keys=['Ctrl', 'a']); pyautogui.hotkey(['alt', 'f4']); pyautogui.hotkey('ctrl', '+')",
         [("key", {"keys": keys}) for keys in (["ctrl", "a"], ["alt", "f4"], ["ctrl", "+"])]),
        ("pyautogui.press('tab', presses=2)", [("key", {"keys": ["tab"]})] * 2),
        ("browser.select_option(x=.1, y=.2, value='A')", [("select", {"point": (.1, .2), "text": "A"})]),
        ("mobile.terminate(status='infeasible')", [("finish", {"status": "failure"})]),
    ],
)  # fmt: skip
def test_pyautogui_code(code, actions):
    assert merge(Interpreter().actions(code)) == [Action(type=type, **fields) for type, fields in actions]


def test_code_is_never_run(tmp_path):
    touch = f"open({str(tmp_path / 'ran')!r}, 'w')"
    for code in (
        touch,
        f"pyautogui.write({touch})",
        f"x = {touch}",
        "(" * 500,
        "a" * 10**6,
        "pyautogui.dragTo(.1, .1)",
    ):
        with pytest.raises(Unsayable):
            Interpreter().actions(code)
    assert not (tmp_path / "ran").exists()


def test_no_step_is_skipped_silently_and_no_mistake_is_learned(tmp_path):
    click, both = "pyautogui.click(0.75, 0.25)", "pyautogui.hotkey('ctrl', 'a'); pyautogui.write('x')"
    tasks = [agentnet_task([click, both], last_step_correct=False), agentnet_task([click, "pyautogui.scroll()", click])]
    records, (loss,) = imported("agentnet", save(tmp_path / "in", {"a.jsonl": tasks, "a.png": None}), tmp_path / "out")
    assert list(map(outline, records)) == ["(click) key (type)", "click", "click"] and isinstance(records[2], Screen)
    assert (loss.line, loss.partly) == (2, True) and "cut before step 2 of 3" in loss.reason

    rows = [aguvis_step(f"e_{n}.png", n, click) for n in (0, 2)]
    save(tmp_path / "in", {"b.json": rows, "e_0.png": None, "e_2.png": None})
    (first, second), (loss,) = imported("aguvis", tmp_path / "in" / "b.json", tmp_path / "out")
    assert len(first.steps) == 1 and isinstance(second, Screen) and "lacks that step" in loss.reason


@pytest.mark.parametrize(
    ("format", "row", "cause"),
    [
        ("agentnet", agentnet_task(["pyautogui.click(300, 50)"]), "may be pixels"),
        ("agentnet", agentnet_task(["computer.wait()"] * 1001), "limit of 1,000"),
        ("os_atlas", {"img_filename": "a.png", "instruction": "x", "bbox": [0, 0, 12, 9]}, "may be pixels"),
        ("os_atlas", {"img_filename": "a.png", "instruction": "x", "bbox": [0.7, 0.2, 0.1, 0.1]}, "ends before"),
        ("screenspot", {"img_filename": "a.png", "instruction": "x", "bbox": [0.1, 0.2, 0.3, 0.4]}, "from 0 to 1"),
        ("wildgui", wildgui_task(("click", {"point": [1500, 20]})), "0 to 1000x1000"),
        ("wildgui", wildgui_task(("click", {"point": [0.75, 0.25]})), "from 0 to 1"),
        ("wildgui", {"video_id": "v1", "steps": []}, "--set actions=KEY"),
    ],
)
def test_the_wrong_unit_or_layout_is_named(tmp_path, format, row, cause):
    save(tmp_path / "in", {"a.json": [row], "a.png": None, "v1/screenshot_01_00.jpg": None})
    with pytest.raises(InputError, match=cause):
        import_dataset(format, tmp_path / "in", tmp_path / "out")
    assert not list((tmp_path / "out").glob("*.jsonl"))


def test_wildgui_stays_in_its_tars_and_its_axes_are_checked(tmp_path):
    frame = screenshot(format="JPEG", box=(0.745, 0.24, 0.755, 0.26))
    members = {f"v{n}/screenshot_01_00.jpg": frame for n in range(20)} | {"../../escaped.jpg": frame, "/abs.jpg": frame}
    tasks = [wildgui_task(("CLICK", {"point": [250, 750]}), video=f"v{n}") for n in range(20)]
    source = save(
        tmp_path / "a" / "in", {"p.jsonl": [{"goal": t.pop("instruction"), **t} for t in tasks], "0.tar": tar(members)}
    )
    with pytest.raises(InputError, match="seems to give y first"):
        import_dataset("wildgui", source, out := tmp_path / "a" / "out", options={"task": "goal"})
    assert not list(out.glob("*.jsonl"))
    records, _ = imported("wildgui", source, out, options={"task": "goal", "axes": "yx"})
    assert records[3].steps[0].action.point == TARGET and records[3].steps[0].time == 60
    assert read_size(out / records[3].images[0]) == (400, 200) and not list(tmp_path.rglob("*.jpg"))

    save(source, {"0.tar": tar(dict(reversed(members.items())) | {"more": b"x" * 999})})
    with pytest.raises(InputError, match="no longer at that place"):
        read_size(out / records[0].images[0])
    with pytest.raises(InputError, match="no option 'axis'"):
        import_dataset("wildgui", source, out, options={"axis": "yx"})


def test_a_polygons_target_is_inside_it(tmp_path):
    bent = [0, 0, 400, 0, 400, 20, 60, 20, 60, 200, 0, 200]
    row = {"id": 1, "image_path": "a.png", "image_size": [400, 200], "instruction": "x", "box_coordinates": bent}
    save(tmp_path / "in", {"g.json": [row | {"id": "p", "box_type": t} for t in ("polygon", "refusal")], "a.png": None})
    (record,), rejects = imported("osworld_g", tmp_path / "in", tmp_path / "out")
    assert not rejects and 0.03 < record.elements[0].point.x < 0.12


def test_real_agentnetbench(samples, tmp_path):
    (record,), rejects = imported("agentnetbench", samples / "agentnetbench", tmp_path)
    actions = [step.action for step in record.steps]
    assert not rejects
    assert [action.type for action in actions] == ["click", "type", "click", "scroll", "click", "click", "finish"]
    assert actions[0].point == (0.3271, 0.2694)
    assert actions[0].box == pytest.approx((332.76 / 1280, 185.51 / 720, 653.45 / 1280, 205.48 / 720))
    assert (actions[1].text, actions[3].direction, actions[6].status) == ("george orwell", "down", "success")


def test_real_aitz(samples, tmp_path):
    (record,), rejects = imported("aitz", samples / "aitz", tmp_path)
    home, swipe, tap, _ = record.steps
    assert not rejects and home.action == Action(type="key", keys=["home"])
    assert (swipe.action.direction, swipe.description) == ("down", "swipe up")  # The finger goes up.
    assert tap.action.point == pytest.approx((0.607, 0.498), abs=1e-3)  # The file has y first.


def test_a_bad_task_is_rejected_alone(samples, tmp_path):
    shutil.copytree(samples / "agentnetbench", tmp_path / "in", copy_function=shutil.copyfile)
    (tmp_path / "in").chmod(0o755)
    (tmp_path / "in" / "cut.json").write_text('{"task_id": ')
    (tmp_path / "in" / "list.json").write_text("[]")
    records, rejects = imported("agentnetbench", tmp_path / "in", tmp_path / "in" / "out")
    assert len(records) == 1 and [reject.file.rpartition("/")[2] for reject in rejects] == ["cut.json", "list.json"]


@pytest.mark.parametrize(
    ("calls", "action"),
    [
        ([("moveTo", {"position": {"x": 0.1, "y": 0.2}}), ("dragTo", {"position": {"x": 0.3, "y": 0.4}})],
         Action(type="drag", point=(0.1, 0.2), end=(0.3, 0.4))),
        ([("write", {"text": "hi"}), ("press", {"keys": ["Enter"]})], Action(type="type", text="hi\n")),
        ([("hotkey", {"keys": ["Ctrl", "s"]})], Action(type="key", keys=["ctrl", "s"])),
        ([("scroll", {"amount": 5})], Action(type="scroll", direction="up")),
        ([("hscroll", {"amount": -5})], Action(type="scroll", direction="left")),
    ],
)  # fmt: skip
def test_agentnetbench_actions(tmp_path, calls, action):
    Image.new("RGB", (9, 9)).save(tmp_path / "a.png")
    step = {"step_num": 1, "image": "a.png", "ground_truth_actions": [{"type": t, "params": p} for t, p in calls]}
    (tmp_path / "t.json").write_text(json.dumps({"task_id": 1, "user_task_description": "x", "steps": [step]}))
    (record,), _ = imported("agentnetbench", tmp_path / "t.json", tmp_path / "out")
    assert record.steps[0].action == action


SHAREGPT = {"system": "S", "conversations": [{"from": "human", "value": "<image>Q"}, {"from": "gpt", "value": "A"}]}
OPENAI = {
    "messages": [{"role": r, "content": c} for r, c in (("system", "S"), ("user", "<image>Q"), ("assistant", "A"))]
}


@pytest.mark.parametrize("row", [SHAREGPT | {"images": ["图 片/a.png"]}, OPENAI | {"image": "图 片\\a.png"}])
@pytest.mark.parametrize(
    "save", [lambda rows: json.dumps(rows, indent=1), lambda rows: "\r\n".join(map(json.dumps, rows))]
)
def test_sharegpt_in_either_spelling_and_container(tmp_path, row, save):
    (tmp_path / "图 片").mkdir()
    Image.new("RGB", (9, 9)).save(tmp_path / "图 片" / "a.png")
    (tmp_path / "data.json").write_text(save([row, row | {"tools": "[1]"}, 7]), encoding="utf-8-sig")
    (record,), rejects = imported("sharegpt", tmp_path / "data.json", tmp_path / "out")
    assert [message.model_dump() for message in record.messages] == OPENAI["messages"]
    assert [reject.line or reject.item for reject in rejects] == [2, 3] and "`tools`" in rejects[0].reason


def test_imports_share_a_folder_and_a_failed_one_loses_nothing(tmp_path):
    for name in ("one", "two"):
        (tmp_path / name).mkdir()
        (tmp_path / name / "train.json").write_text(json.dumps([{"messages": OPENAI["messages"][::2]}]))
        import_dataset("sharegpt", tmp_path / name / "train.json", tmp_path / "out")
    (tmp_path / "two" / "train.json").write_text('[{"mess')
    with pytest.raises(InputError, match=r"train\.json: not valid JSON"):
        import_dataset("sharegpt", tmp_path / "two" / "train.json", tmp_path / "out")
    assert [len(list(read_lines(path))) for path in (tmp_path / "out").glob("*.jsonl")] == [1, 1]


@pytest.mark.parametrize("format", ["aitw", "android_control", "gui_odyssey"])
def test_without_its_file_of_splits_a_dataset_is_not_taken_whole_unasked(format, tmp_path):
    folder = save(tmp_path / "in", {name: file for name, file in DATASETS[format][0].items() if "split" not in name})
    with pytest.raises(InputError, match="is missing, so test episodes cannot be told"):
        imported(format, folder, tmp_path / "out")
    assert imported(format, folder, tmp_path / "out", options={"split": "all"})[0]


def test_a_test_folder_is_imported_only_by_name(samples, tmp_path):
    for split in ("train", "test"):
        shutil.copytree(samples / "aitz", tmp_path / "in" / split)
    (record,), _ = imported("aitz", tmp_path / "in", tmp_path / "out")
    assert "/train/" in record.images[0] and imported("aitz", tmp_path / "in" / "test", tmp_path / "other")[0]
