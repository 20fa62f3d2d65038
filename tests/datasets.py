"""Made-up files in the layouts of public datasets. Every screenshot has one red target, at `TARGET`."""

import base64
import gzip
import io
import json
import struct
import tarfile

import google_crc32c
from PIL import Image, ImageDraw

from data_prep.importers.run import import_dataset
from data_prep.records.jsonl import read_lines

WIDTH, HEIGHT = 400, 200
TARGET, BOX = (0.75, 0.25), (0.7, 0.2, 0.8, 0.3)
PIXELS = [300, 50]


def imported(format, source, out, **options):
    result = import_dataset(format, source, out, **options)
    return [line.record() for line in read_lines(result.path)], list(result.rejects)


def outputs(folder):
    """What a command wrote, without its bookkeeping."""
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {
        name: (folder / name).read_bytes() for name in files if name.parts[0] not in ("units", "imports", "curation")
    }


def screenshot(shade=255, format="PNG", box=BOX):
    image, encoded = Image.new("RGB", (WIDTH, HEIGHT), (shade,) * 3), io.BytesIO()
    ImageDraw.Draw(image).rectangle([edge * side for edge, side in zip(box, image.size * 2, strict=True)], "red")
    image.save(encoded, format or "PNG")
    return encoded.getvalue() if format else image.tobytes()


def save(folder, files):
    """Values are bytes, JSON (a list is JSON Lines under .jsonl), or None for a screenshot."""
    for number, (name, value) in enumerate(files.items()):
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if value is None:
            value = screenshot(255 - 10 * (number % 10), "JPEG" if name.endswith("jpg") else "PNG")
        elif not isinstance(value, bytes):
            rows = value if name.endswith(".jsonl") else [value]
            value = "".join(json.dumps(row, ensure_ascii=False) + "\n" for row in rows).encode()
        (folder / name).write_bytes(value)
    return folder


def tar(members):
    content = io.BytesIO()
    with tarfile.open(fileobj=content, mode="w") as archive:
        for name, value in members.items():
            (info := tarfile.TarInfo(name)).size = len(value)
            archive.addfile(info, io.BytesIO(value))
    return content.getvalue()


def tfrecord(examples):
    """Written byte by byte from the format's description, without the reader's protobuf classes."""

    def varint(number):
        return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)

    def field(number, content):
        return varint(number << 3 | 2) + varint(len(content)) + content

    def feature(values):
        values = [v.encode() if isinstance(v, str) else v for v in (values if isinstance(values, list) else [values])]
        if isinstance(values[0], bytes):
            return field(1, b"".join(field(1, value) for value in values))
        if isinstance(values[0], float):
            return field(2, field(1, struct.pack(f"<{len(values)}f", *values)))
        return field(3, field(1, b"".join(map(varint, values))))

    def checked(content):
        crc = google_crc32c.value(content)
        return content + struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) % 2**32)

    entries = (b"".join(field(1, field(1, k.encode()) + field(2, feature(v))) for k, v in e.items()) for e in examples)
    messages = (field(1, entry) for entry in entries)
    return gzip.compress(b"".join(checked(struct.pack("<Q", len(m))) + checked(m) for m in messages))


def agentnet_task(codes, id="t", **verdicts):
    values = [{"code": code, "action": "Press red", "thought": "Hm."} for code in codes]
    values[0] |= verdicts
    traj = [{"index": number, "image": "a.png", "value": value} for number, value in enumerate(values)]
    return {"task_id": id, "instruction": "保存", "traj": traj}


def aguvis_step(image, previous, code):
    history = "\n".join(f"Step {number}: Did it." for number in range(1, previous + 1)) or "None"
    turns = [
        ("system", "Act."),
        ("human", f"<image>\nGo on.\n\nInstruction: 保存\n\nPrevious actions:\n{history}"),
        ("gpt", "Observation: A screen.\nThought: Hm.\nAction: Press red\n"),
        ("gpt", code),
    ]
    return {"image": image, "conversations": [{"from": who, "value": text} for who, text in turns]}


def guinet_row(images, *replies):
    said = [f"Thought: Hm.\nAction: {json.dumps(reply)}" for reply in replies]
    prompt = "`TAP` taps.\nTask: 保存\n<image>" + "".join(f"{text}<image>" for text in said[:-1])
    messages = [{"role": "user", "content": prompt}, {"role": "assistant", "content": said[-1]}]
    return {"messages": messages, "images": images}


def wildgui_task(*actions, video="v1"):
    steps = [
        {
            "timestamp": f"01:{second:02d}",
            "action_type": type,
            "grounding_instruction": "red",
            "action_parameters": given,
        }
        for second, (type, given) in enumerate(actions)
    ]
    return {"video_id": video, "task_id": 0, "instruction": "保存", "platform": "Mac", "user_actions": steps}


def aitw_step(number, code, touch=(-1.0, -1.0), lift=(-1.0, -1.0), id="7", length=2):
    return {
        **{"episode_id": id, "step_id": number, "episode_length": length, "goal_info": "保存"},
        **{"image/encoded": screenshot(format=None), "image/width": WIDTH, "image/height": HEIGHT, "image/channels": 3},
        **{"results/action_type": code, "results/yx_touch": list(touch), "results/yx_lift": list(lift)},
        "image/ui_annotations_positions": [0.2, 0.7, 0.1, 0.1],
    }


def android_episode(id):
    actions = [{"action_type": "click", "x": 300, "y": 50}, {"action_type": "scroll", "direction": "down"}]
    return {
        **{"episode_id": id, "goal": "保存", "screenshots": [screenshot(shade) for shade in (255, 250, 245)]},
        **{"screenshot_widths": [WIDTH] * 3, "screenshot_heights": [HEIGHT] * 3},
        **{"actions": list(map(json.dumps, actions)), "step_instructions": ["Press red", "Go down"]},
    }


def video_agent_trek(*calls):
    frame = {"base64": "data:image/png;base64," + base64.b64encode(screenshot()).decode(), "format": "png"}
    shared = {"keyframes": {"start_frame": frame}, "resized_width": 280, "resized_height": 140}
    said = {"inner_monologue": {"action_description": "Press red", "thought": "Hm."}}
    return {"video_id": "v", "valid_actions": [shared | said | {"parsed_actions": step} for step in calls]}


TAP = {"action": "TAP", "value": None, "position": TARGET}
SWIPE_UP = {"touch_coord": [200, 160], "lift_coord": [200, 40], "device_dim": [WIDTH, HEIGHT], "image_path": "a.png"}
CAGUI = {"episode_id": "e", "instruction": "保存", "image_path": "domestic/e/e_0.jpg", "result_action_text": ""}
CAGUI |= {"ui_positions": "[[0.2,0.7,0.1,0.1]]", "result_touch_yx": "[0.25,0.75]", "result_lift_yx": "[0.25,0.75]"}
ELEMENT = {"instruction": "red", "bbox": BOX}

# Each format's files, and the action types of each record that they hold (a screen's element counts as a click).
DATASETS = {
    "agentnet": (
        {
            "a.jsonl": [
                agentnet_task(["pyautogui.doubleClick(x=0.75, y=0.25)", "computer.terminate(status='success')"])
            ],
            "meta_data_merged.jsonl": [{"system": "Ubuntu"}],
            "images/a.png": None,
        },
        ["double_click finish"],
    ),
    "aguvis": (
        {
            "amex-l3.json": [
                aguvis_step("e1_1.png", 1, "mobile.swipe(from_coord=[0.5, 0.8], to_coord=[0.5, 0.2])"),
                aguvis_step("e2_0.png", 0, "mobile.long_press(x=0.75, y=0.25)"),
                aguvis_step("e1_0.png", 0, "pyautogui.click(x=0.75, y=0.25)"),
            ],
            "guienv.json": [
                {
                    "image": "g.png",
                    "conversations": [
                        {"from": "human", "value": "<image>\nred"},
                        {"from": "gpt", "value": "pyautogui.click(x=0.75, y=0.25)"},
                    ],
                }
            ],
            **dict.fromkeys(["amex/images/e1_0.png", "amex/images/e1_1.png", "amex/images/e2_0.png", "guienv/g.png"]),
        },
        ["click scroll:down", "long_press", "click"],
    ),
    "aitw": (
        {
            "general/general-00000-of-00001": tfrecord(
                [
                    *[aitw_step(0, 4, (0.25, 0.75), (0.25, 0.76)), aitw_step(1, 4, (0.8, 0.5), (0.2, 0.5))],
                    aitw_step(0, 10, id="of the test split", length=1),
                ]
            ),
            "splits/standard.json": {"train": ["7"], "test": ["of the test split"]},
            "aitw_data_train.json": {
                "general": [
                    [
                        {"img_filename": "general/1_0", "goal": "保存", "action_type_id": 4, "type_text": ""}
                        | {"touch": TARGET, "lift": TARGET, "annot_position": [0.2, 0.7, 0.1, 0.1]}
                    ]
                ]
            },
            "aitw_images/general/1_0.png": None,
        },
        ["click", "click scroll:down"],
    ),
    "amex": (
        {
            "instruction_anno/e.json": {
                "instruction": "保存",
                "steps": [SWIPE_UP | {"action": "SWIPE"}, SWIPE_UP | {"action": "TAP", "touch_coord": PIXELS}],
            },
            "element_anno/a.json": {"clickable_elements": []},
            "screenshot/a.png": None,
        },
        ["scroll:down click"],
    ),
    "android_control": (
        {
            "android_control-00000-of-00020": tfrecord([android_episode(1), android_episode(2)]),
            "splits.json": {"train": [2], "test": [1]},
        },
        ["click scroll:down finish"],
    ),
    "cagui": (
        {
            "domestic/e/e.json": [
                CAGUI | {"step_id": n, "result_action_type": code} for n, code in enumerate((4, 0, 1))
            ],
            "domestic/e/e_0.jpg": None,
        },
        ["click long_press wait"],
    ),
    "gui_odyssey": (
        {
            "annotations/e.json": {
                "episode_id": "e",
                "task_info": {"instruction": "保存", "app": ["Files"]},
                "steps": [
                    {"step": number, "screenshot": "e.png", "action": action, "info": info}
                    for number, (action, info) in enumerate(
                        [
                            *[("CLICK", [[750, 250], [750, 250]]), ("SCROLL", [[800, 500], [200, 500]])],
                            *[("TEXT", "hi"), ("Click", "KEY_HOME"), ("INCOMPLETE", "")],
                        ]
                    )
                ],
            },
            "splits/random_split.json": {"train": ["e.json"], "test": []},
            "screenshots/e.png": None,
        },
        ["click scroll:right type key finish"],
    ),
    "guinet": (
        {
            "gui_videos_data_v2.json": [
                guinet_row(["1.png"], TAP),
                guinet_row(["1.png", "2.png"], TAP, {"action": "PRESS_BACK", "value": None, "position": None}),
                guinet_row(["0.png", "3.png"], TAP, [TAP, {"action": "INPUT", "value": "hi", "position": None}]),
                {"images": ["1.png"], "messages": [{"content": "<image>red"}, {"content": "[0.75, 0.25]"}]},
            ],
            **dict.fromkeys(["1.png", "2.png", "3.png"]),
        },
        ["click key", "(click) type", "click"],
    ),
    "mind2web": (
        {
            "mind2web_data_train.json": [
                {
                    **{"annotation_id": "t", "confirmed_task": "保存", "action_reprs": ["[select]  Red -> SELECT: x"]},
                    "actions": [
                        {"action_uid": "u", "operation": {"op": "SELECT", "value": "x"}}
                        | {"bbox": {"x": 280, "y": 40, "width": 40, "height": 20}}
                    ],
                }
            ],
            "mind2web_images/t-u.jpg": None,
        },
        ["select"],
    ),
    "os_atlas": (
        {"linux.json": [{"img_filename": "a.png", "elements": [ELEMENT] * 2}, {"img_filename": "a.png", **ELEMENT}]}
        | {"a.png": None},
        ["click click", "click"],
    ),
    "screenspot": (
        {
            "v2.json": [
                {"img_filename": "a.png", "instruction": "red", "bbox": [280, 40, 40, 20], "data_type": "icon"},
                {"img_filename": "a.png", "instruction": "red", "bbox": [280, 40, 320, 60], "ui_type": "icon"},
                {"img_url": "a.png", "task": "red", "bbox": [280, 40, 40, 20]},
            ],
            "screenspotv2_image/a.png": None,
        },
        ["click"] * 3,
    ),
    "seeclick": (
        {
            "ricosca.json": [{"img_filename": "1.jpg", **ELEMENT}],
            "combined/1.jpg": None,
            "screen_captioning.json": [{}],
        },
        ["click"],
    ),
    "showui": (
        {
            "metadata/hf_train.json": [
                {"img_url": "a.png", "element": [ELEMENT]},
                {"img_url": "a", "task": "保存", "step": [{"action_type": "hover", "point": TARGET}]}
                | {"step_history": [{"action_type": "scroll", "action_value": "down"}]},
            ],
            "images/a.png": None,
        },
        ["click", "(scroll:down) move"],
    ),
    "videoagenttrek": (
        {
            "v/v_trajectory.json": video_agent_trek(
                [{"index": 1, "action": "left_click", "coordinate": [210, 35]}],
                [
                    {"action": "mouse_move", "coordinate": [210, 35]},
                    {"action": "left_click_drag", "coordinate": [9, 9]},
                ],
                [{"index": 1, "action": "scroll", "pixels": -3}],
            )
        },
        ["click", "drag", "scroll:down"],
    ),
    "wildgui": (
        {
            "wildgui_part1.jsonl": [
                wildgui_task(
                    ("rightClick", {"point": "[750, 250]", "bbox": [700, 200, 800, 300]}),
                    ("dragTo", json.dumps({"start_point": [750, 250], "end_point": [10, 10]})),
                    ("hotkey", {"keys": "Ctrl+S"}),
                    ("finish", {"status": "success"}),
                )
            ],
            "screenshots/part1/0.tar": tar(
                {f"./v1/screenshot_01_0{n}.jpg": screenshot(250 - n, "JPEG") for n in (0, 1)}
            ),
            "screenshots/part1/1.tar": tar({f"v1/screenshot_01_0{n}.jpg": screenshot(250 - n, "JPEG") for n in (2, 3)}),
        },
        ["right_click drag key finish"],
    ),
}
