"""Each pack's place and raw counts, one memory-mapped file a column, so that a reader pays only for what it uses."""

import io
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

import numpy as np

from data_prep.jobs.atomic import replacing
from data_prep.records.schema import OBJECTIVES
from data_prep.shards.pack import Counts, Pack

# A count has one value for each objective, as if the others were pruned, and a last one for the whole pack.
WHOLE = len(OBJECTIVES)
ROW = np.dtype(
    [("offset", "<u8"), ("size", "<u8"), ("crc32", "<u4")]
    + [(name, "<u8" if name.endswith("_pairs") else "<u4", (WHOLE + 1,)) for name in Counts._fields]
)
COLUMNS = ROW.names or ()


def index_row(pack: Pack, offset: int, size: int, crc32: int) -> tuple[object, ...]:
    counts = [*(pack.keeping([objective]).counts() for objective in OBJECTIVES), pack.counts()]
    return (offset, size, crc32, *zip(*counts, strict=True))


def column_path(folder: Path, name: str) -> Path:
    return folder / "index" / f"{name}.npy"


def write_index(folder: Path, parts: Sequence[Path], packs: int) -> None:
    """Join the shards' own arrays of `ROW`, one at a time."""
    with ExitStack() as stack:
        scratch = {name: stack.enter_context(replacing(column_path(folder, name))) for name in COLUMNS}
        files = {name: stack.enter_context(path.open("wb")) for name, path in scratch.items()}
        for name, file in files.items():
            header = {"descr": ROW[name].base.str, "fortran_order": False, "shape": (packs, *ROW[name].shape)}
            np.lib.format.write_array_header_1_0(file, header)
        for part in parts:
            rows = np.load(io.BytesIO(part.read_bytes()))
            for name, file in files.items():
                file.write(rows[name].tobytes())
