"""Each pack's place and raw counts, one memory-mapped file a column, so that a reader pays only for what it uses."""

from collections.abc import Sequence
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
    for name in COLUMNS:
        header = {"descr": ROW[name].base.str, "fortran_order": False, "shape": (packs, *ROW[name].shape)}
        with replacing(column_path(folder, name)) as scratch, scratch.open("wb") as file:
            np.lib.format.write_array_header_1_0(file, header)
            for part in parts:
                file.write(np.load(part)[name].tobytes())
