import io
import json
from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from data_prep.errors import InputError
from data_prep.jobs.runner import Runner
from data_prep.records import units
from data_prep.records.geometry import Size
from data_prep.records.rejects import read_rejects
from data_prep.review.statistics import statistics
from data_prep.samples.conversation import Picture
from data_prep.samples.tokens import IMAGE, Sample, Span
from data_prep.shards.binning import fill_packs
from data_prep.shards.build import build_shards
from data_prep.shards.reader import DamagedPack, Shards
from data_prep.shards.sharing import share_prefixes
from data_prep.shards.unpack import unpack
from tests.datasets import outputs, save
from tests.records import chat, screen, trajectory

PICTURES = [Picture(name, Size(28 * n, 56), 28) for n, name in ((1, "a"), (1, "b"), (3, "c"))]


@st.composite
def random_samples(draw):
    prompt = draw(st.lists(st.sampled_from([1, 1, IMAGE, 2]), min_size=1, max_size=6))
    pictures = tuple(draw(st.sampled_from(PICTURES)) for _ in range(prompt.count(IMAGE)))
    reply = draw(st.lists(st.integers(1, 2), min_size=1, max_size=4))
    ids = (*prompt, 3, *reply)
    return Sample("s", "chat", Span(ids, pictures), ((len(prompt) + 1, len(ids)),))


@given(st.lists(random_samples(), max_size=40), st.integers(41, 120))
def test_sharing_and_binning_keep_every_sample_whole(samples, seq_len):
    packs = list(fill_packs(share_prefixes(samples, seq_len), seq_len))
    assert Counter(sample for pack in packs for sample in pack.samples()) == Counter(samples)
    assert all(0 < pack.counts().computed_tokens <= seq_len for pack in packs)
    assert all(branch.supervised[0][0] >= 1 for pack in packs for group in pack.groups for branch in group.branches)


def test_hand_worked_counts(pack):
    """The tokenizer has one token for each of `system`, `user`, `assistant`, a newline, and any single letter.

    <s>system\\nS<e>  \\n<s>user\\n<v>......</v>   is 5 + 4 + 8 = 17 tokens, and shared.
    Q<e>  \\n<s>assistant\\n  A<e>                 is 2 + 4 + 2 = 8 for each question, 2 of them supervised.
    """
    records = [chat(f"<image>{question}", "A", ["a.png"]) for question in "XYZ"] + [chat("Q", "A")]
    for record in records:
        record["messages"].insert(0, {"role": "system", "content": "S"})
    found = statistics(pack(*records, seq_len=100).folder)
    text_alone = 5 + 4 + 8
    assert (found["packs"], found["samples"], found["supervised_tokens"]) == (1, 4, 8)
    assert found["tokens"] == 3 * (17 + 8) + text_alone
    assert found["computed_tokens"] == 17 + 3 * 8 + text_alone
    assert found["fill"] == 0.58


def test_images_are_known_by_content_and_stored_once(pack, tmp_path):
    (tmp_path / "copy.png").write_bytes((tmp_path / "a.png").read_bytes())
    (packed,) = pack(
        screen("1"), screen("2", "copy.png", ["Open"]), screen("3", "b.png"), trajectory(["b.png", "a.png"])
    )
    assert len(packed.content) == 2
    assert sorted(len(group.branches) for group in packed.groups) == [4, 4]


def test_webdataset_reads_the_shards(pack, tmp_path):
    import webdataset

    shards = pack(screen(), screen("h", "b.png"), seq_len=100)
    read = list(webdataset.WebDataset(str(shards.folder / "shard-000000.tar"), shardshuffle=False))
    assert [sample["__key__"] for sample in read] == [shards.key(0), shards.key(1)]
    images = {sample[json.loads(sample["layout.json"])["images"][0]["name"]] for sample in read}
    assert images == {(tmp_path / name).read_bytes() for name in ("a.png", "b.png")}
    assert tuple(np.load(io.BytesIO(read[0]["tokens.npy"]))) == next(shards.read(0).samples()).span.ids


def test_unpacked_samples_pack_to_the_same_samples(pack, model, tmp_path):
    shards = pack(
        trajectory(["a.png", "b.png"], task="Type <image> 你好"), chat("<image>a<image>", "\nb", ["a.png"] * 2)
    )
    assert unpack(shards.folder, tmp_path / "out") == 6
    build_shards([tmp_path / "out"], tmp_path / "again", str(model))
    before, after = ({s for pack in side for s in pack.samples()} for side in (shards, Shards(tmp_path / "again")))
    assert after == before
    with pytest.raises(InputError, match="--overwrite"):
        unpack(shards.folder, tmp_path / "out")


def test_bad_records_are_rejected_by_place_while_the_rest_is_packed(pack, tmp_path):
    (tmp_path / "cut.png").write_bytes((tmp_path / "a.png").read_bytes()[:60])
    Image.new("RGB", (1, 300)).save(tmp_path / "thin.png")
    bad = [
        screen(image="gone.png"),
        screen(image="cut.png"),
        screen(point=(1.2, 0)),
        b'{"id": ',
        b"\xff\xfe",
        b"[" * 9999,
    ]
    shards = pack(screen("first"), *bad, screen(image="thin.png"), screen(image="a\0.png"), screen("last", "b.png"))
    reasons = [
        "gone.png is missing",
        "cut.png is damaged",
        "off the screen",
        *["not valid"] * 3,
        "200 times",
        "missing",
    ]
    rejects = list(read_rejects(shards.folder))
    assert [(r.file, r.line) for r in rejects] == [(str(tmp_path / "records.jsonl"), line) for line in range(2, 10)]
    assert all(text in reject.reason for text, reject in zip(reasons, rejects, strict=True))
    assert (statistics(shards.folder)["samples"], statistics(shards.folder)["rejected"]) == (2, 8)


def test_a_rerun_does_only_what_changed_and_workers_do_not_matter(pack, tmp_path, monkeypatch):
    monkeypatch.setattr(units, "MAX_LINES", 1)
    records = [screen("1"), screen("2", "b.png"), screen("3", "late.png")]

    def states(shards):
        return [path.stat().st_mtime_ns for path in sorted(shards.folder.glob("*.tar"))]

    first = states(pack(*records, runner=Runner(1)))
    Image.new("RGB", (56, 56)).save(tmp_path / "late.png")
    shards = pack(*records, runner=Runner(1))
    assert [a == b for a, b in zip(first, states(shards), strict=True)] == [True, True, False]
    assert len(shards) == 3 and not list(read_rejects(shards.folder))
    assert pack(*records, out="parallel", runner=Runner(2)).manifest == shards.manifest
    assert len(states(pack(*records[:2], runner=Runner(1)))) == 2
    assert set(states(pack(*records[:2], runner=Runner(1), seq_len=99))).isdisjoint(first)


def test_other_peoples_files_are_not_replaced(pack, model, tmp_path):
    with pytest.raises(InputError, match="not empty"):
        pack(screen(), out=".")
    shards = pack(screen())
    (tmp_path / "other.jsonl").write_text(json.dumps(screen("other")))
    with pytest.raises(InputError, match="--overwrite"):
        build_shards([tmp_path / "other.jsonl"], shards.folder, str(model))
    assert next(Shards(shards.folder).read(0).samples()).id == "g/ground/0"


def test_damage_in_a_shard_is_noticed(pack):
    shards = pack(screen())
    content = bytearray((path := shards.folder / "shard-000000.tar").read_bytes())
    content[1700] ^= 1
    path.write_bytes(content)
    with pytest.raises(DamagedPack, match="shard-000000-00000"):
        shards.read(0)


def test_unpacking_in_several_units_and_workers_changes_nothing(model, tmp_path, monkeypatch):
    save(tmp_path, {"r.jsonl": [chat(f"Question {n}? " * 20, "Yes.", id=str(n)) for n in range(9)]})
    build_shards([tmp_path / "r.jsonl"], shards := tmp_path / "shards", str(model), 512)
    assert unpack(shards, tmp_path / "one") == 9 and len(Shards(shards)) > 2
    monkeypatch.setattr("data_prep.shards.unpack.UNIT_TOKENS", 1024)
    assert unpack(shards, tmp_path / "many", runner=Runner(2)) == 9
    assert outputs(tmp_path / "one") == outputs(tmp_path / "many") != {}
