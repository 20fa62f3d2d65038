"""One pack as one WebDataset sample: `tokens.npy`, `layout.json` and a member for each distinct image."""

import io
import json
import tarfile
from typing import Any

import numpy as np

from data_prep.records.geometry import Size
from data_prep.samples.conversation import Picture
from data_prep.samples.tokens import Sample, Span
from data_prep.shards.pack import Group, Pack

END_OF_TAR = bytes(2 * tarfile.BLOCKSIZE)


def to_tar_bytes(pack: Pack, key: str) -> bytes:
    """A stretch of a tar file with no time or owner in it. webdataset's own writer would load torch."""
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w", format=tarfile.USTAR_FORMAT) as tar:
        for name, content in _members(pack).items():
            member = tarfile.TarInfo(f"{key}.{name}")
            member.size = len(content)
            tar.addfile(member, io.BytesIO(content))
        return buffer.getvalue()


def _members(pack: Pack) -> dict[str, bytes]:
    numbers = {picture: number for number, picture in enumerate(pack.pictures)}
    ids: list[int] = []

    def place(span: Span) -> dict[str, Any]:
        ids.extend(span.ids)
        return {"length": len(span.ids), "images": [numbers[picture] for picture in span.pictures]}

    def branch(sample: Sample) -> dict[str, Any]:
        return {**place(sample.span), "id": sample.id, "objective": sample.objective, "supervised": sample.supervised}

    layout = {
        "images": [{"name": picture.name, "size": picture.size} for picture in numbers],
        "groups": [{"prefix": place(g.prefix), "branches": list(map(branch, g.branches))} for g in pack.groups],
    }
    tokens = io.BytesIO()
    np.save(tokens, np.array(ids, "<i4"))
    images = {picture.name: pack.content[picture.name] for picture in numbers}
    return {"layout.json": json.dumps(layout).encode(), "tokens.npy": tokens.getvalue(), **images}


def from_tar_bytes(content: bytes, unit: int) -> Pack:
    members = {}
    with tarfile.open(fileobj=io.BytesIO(content), mode="r:") as tar:
        for member in tar:
            members[member.name.partition(".")[2]] = content[member.offset_data : member.offset_data + member.size]
    layout = json.loads(members.pop("layout.json"))
    ids = np.load(io.BytesIO(members.pop("tokens.npy"))).tolist()
    pictures = [Picture(image["name"], Size(*image["size"]), unit) for image in layout["images"]]
    stop = 0

    def span(entry: dict[str, Any]) -> Span:
        nonlocal stop
        start, stop = stop, stop + entry["length"]
        return Span(tuple(ids[start:stop]), tuple(pictures[number] for number in entry["images"]))

    def branch(entry: dict[str, Any]) -> Sample:
        return Sample(entry["id"], entry["objective"], span(entry), tuple(map(tuple, entry["supervised"])))

    return Pack(tuple(Group(span(g["prefix"]), tuple(map(branch, g["branches"]))) for g in layout["groups"]), members)
