import json

import pytest
from PIL import Image

from data_prep.shards.build import build_shards
from data_prep.shards.reader import Shards


@pytest.fixture
def pack(tmp_path, model):
    """Pack records, given as dicts or raw lines, beside a.png (2x3 tokens) and b.png (3x3)."""
    Image.new("RGB", (84, 56), "red").save(tmp_path / "a.png")
    Image.new("RGB", (84, 84), "blue").save(tmp_path / "b.png")

    def run(*records, out="shards", **options):
        lines = (record if isinstance(record, bytes) else json.dumps(record).encode() for record in records)
        (tmp_path / "records.jsonl").write_bytes(b"\n".join(lines) + b"\n")
        build_shards([tmp_path / "records.jsonl"], tmp_path / out, str(model), **options)
        return Shards(tmp_path / out)

    return run
