"""Shards in S3, against a server of the test's own."""

import json
import subprocess
import sys

import pytest

from data_prep.errors import InputError
from data_prep.jobs.locations import location
from data_prep.jobs.runner import Runner
from data_prep.records import units
from data_prep.shards.build import build_shards
from data_prep.shards.reader import DamagedPack, Shards
from tests.datasets import outputs
from tests.models import train
from tests.processes import accepts, cli, free_port, wait_for

RUN = ["train.steps=3", "train.global_batch=2", "optim.lr=1e-2"]


@pytest.fixture
def bucket(tmp_path, monkeypatch):
    pytest.importorskip("moto")
    s3fs, port = pytest.importorskip("s3fs"), free_port()
    settings = {"ENDPOINT_URL": f"http://127.0.0.1:{port}", "ACCESS_KEY_ID": "dummy", "SECRET_ACCESS_KEY": "dummy"}
    for name, value in (settings | {"DEFAULT_REGION": "us-east-1", "EC2_METADATA_DISABLED": "true"}).items():
        monkeypatch.setenv(f"AWS_{name}", value)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    command = [sys.executable, "-m", "moto.server", "--host", "127.0.0.1", "--port", str(port)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as server:
        try:
            wait_for(lambda: accepts(port))
            s3fs.S3FileSystem.clear_instance_cache()
            s3fs.S3FileSystem().mkdir("corpus")
            yield "s3://corpus"
        finally:
            server.terminate()


@pytest.mark.long
def test_packing_to_s3_and_training_from_it_equal_the_local_disk(bucket, model, shards, tmp_path):
    url, records = f"{bucket}/stage 1/shards", shards.parent / "records"
    packed = cli("pack", records, "--out", url, "--model", model, "--seq-len", 512)
    assert packed.returncode == 0, packed.stderr
    remote = location(url)
    assert all((remote / name.as_posix()).read_bytes() == data for name, data in outputs(shards).items() if name.suffix)
    assert json.loads(cli("inspect", url, "--json").stdout) == json.loads(cli("inspect", shards, "--json").stdout)
    found, expected = (
        train(model, data, tmp_path / name, *RUN, "parallel.dp=2") for name, data in (("a", url), ("b", shards))
    )
    assert [row["loss"] for row in found] == [row["loss"] for row in expected]

    tar = remote / "shard-000000.tar"
    tar.write_bytes(bytes(700) + tar.read_bytes()[700:] + b"!")
    with pytest.raises(DamagedPack):
        Shards(remote).read(0)
    with pytest.raises(InputError, match="bucket does not exist"):
        location("s3://misspelt/shards")
    with pytest.raises(InputError, match="is not a folder of shards"):
        build_shards([records], location(bucket), str(model))


def test_any_file_system_is_repacked_only_where_it_changed(model, shards, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(units, "MAX_IMAGES", 4)
    remote, local = location(f"memory://{tmp_path.name}"), tmp_path / "local"
    for out in (local, remote):
        build_shards([shards.parent / "records"], out, str(model), 512, runner=Runner(1))
    first = [path.fs.created(path.path) for path in sorted(remote.glob("*.tar"))]
    (remote / "shard-000001.tar").unlink()
    build_shards([shards.parent / "records"], remote, str(model), 512, runner=Runner(1))
    again = [path.fs.created(path.path) for path in sorted(remote.glob("*.tar"))]
    assert [n for n, (a, b) in enumerate(zip(first, again, strict=True)) if a != b] == [1]
    assert list(Shards(remote)) == list(Shards(local))
