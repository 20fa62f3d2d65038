"""The real W&B client, offline and against a loopback server that is down."""

import json
import os
import struct
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from data_prep.review.drawing import labelled_screens
from data_prep.samples.dialects import DIALECTS
from data_prep.samples.tokens import ChatTokenizer
from data_prep.shards.reader import Shards
from megatron_gui.training.weights import RunInfo
from tests.models import metrics, overrides, train
from tests.processes import cli


def history(path):
    """The rows of a .wandb file: protobuf records in LevelDB's log format, after a header of 7 bytes."""
    from wandb.proto.wandb_internal_pb2 import Record

    content, at, pending = path.read_bytes(), 7, b""
    while at + 7 <= len(content):
        _, length, kind = struct.unpack_from("<IHB", content, at)
        pending, at = pending + content[at + 7 : at + 7 + length], at + 7 + length
        at += left if (left := -at % 32_768) < 7 else 0
        if kind in (1, 4):
            record, pending = Record.FromString(pending), b""
            if record.HasField("history"):
                yield {
                    item.key or ".".join(item.nested_key): json.loads(item.value_json) for item in record.history.item
                }


def test_one_run_across_restarts_with_losses_rates_and_screenshots(model, shards, tmp_path):
    for steps in (2, 3):
        rows = train(model, shards, tmp_path, f"train.steps={steps}", "wandb.mode=offline")
    files = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert {path.name for path in files} == {f"run-{RunInfo.read(tmp_path).id}.wandb"}
    logged = [row for path in files for row in history(path) if "loss" in row]
    keys = [
        "step",
        "loss",
        "loss_ground",
        "tokens_per_second",
        "computed_tokens_per_second",
        "data_wait_seconds",
        "peak_memory_gib",
    ]
    assert [[row[key] for key in keys] for row in logged] == [[row[key] for key in keys] for row in rows]
    assert list(tmp_path.glob("wandb/offline-run-*/files/media/images/labels/*.png"))


def test_a_drawn_label_is_where_its_text_says(model, shards):
    drawn = [
        found
        for pack in Shards(shards)
        for found in labelled_screens(pack, ChatTokenizer(model), DIALECTS["video2gui"])
    ]
    assert len(drawn) >= 3
    for image, reply in drawn:
        assert image.getpixel(tuple(json.loads(reply.rpartition("\n")[2])[0]["point"])) == (255, 0, 0)


@pytest.mark.long
def test_training_goes_on_when_wandb_is_down(model, shards, tmp_path):
    asked = []

    class Down(BaseHTTPRequestHandler):
        def do_POST(self):
            asked.append(self.path)
            self.send_error(503)

    with ThreadingHTTPServer(("127.0.0.1", 0), Down) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        env = os.environ | {
            "WANDB_BASE_URL": f"http://127.0.0.1:{server.server_port}",
            "WANDB_API_KEY": "0" * 40,
            "HOME": str(tmp_path),
        }
        result = cli(
            "train", *overrides(model, shards, run := tmp_path / "run", "train.steps=2", "wandb.mode=online"), env=env
        )
        server.shutdown()
    assert asked and result.returncode == 0 and len(metrics(run)) == 2, result.stderr
    assert "logged offline" in result.stdout
    assert [
        row["step"] for path in run.glob("wandb/offline-run-*/*.wandb") for row in history(path) if "loss" in row
    ] == [1, 2]
    assert [path.name for path in run.glob("wandb/*-*/*.wandb") if "latest" not in str(path)] == [
        f"run-{RunInfo.read(run).id}.wandb"
    ]
