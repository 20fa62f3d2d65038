"""Time and peak memory of streaming a metadata table through `mine --select-only`, with no model asked.

python -m tools.bench_mining --rows 1000000 --kind parquet --out DIR
"""

import argparse
import csv
import json
import multiprocessing
import os
import time
from itertools import islice
from pathlib import Path

from data_prep.jobs.runner import Runner
from data_prep.mining.run import mine
from data_prep.mining.settings import load_settings
from tools.commands import peak_mib


def write_table(path: Path, count: int) -> None:
    rows = (
        {"id": f"v{n:010d}", "title": f"Tutorial {n}", "description": f"Step {n}. " * 12, "duration": 60 + n % 600}
        for n in range(count)
    )
    if path.suffix == ".parquet":
        import pyarrow.parquet

        pyarrow.parquet.write_table(pyarrow.Table.from_pylist(list(rows)), path)  # One row group: the hard case.
        return
    with path.open("w", newline="") as file:
        if path.suffix == ".jsonl":
            file.writelines(json.dumps(row) + "\n" for row in rows)
        else:
            (first,) = islice(rows, 1)
            csv.writer(file).writerows([first, first.values()])
            csv.writer(file).writerows(row.values() for row in rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--kind", choices=("jsonl", "csv", "parquet"), default="jsonl")
    parser.add_argument("--out", type=Path, required=True)
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True)
    table = arguments.out / f"table.{arguments.kind}"
    writer = multiprocessing.Process(target=write_table, args=(table, arguments.rows))  # Its memory is not ours.
    writer.start()
    writer.join()
    settings, start = load_settings(metadata={"enabled": False}), time.perf_counter()
    summary = mine([table], arguments.out / "mined", "video2gui", settings, Runner(1), select_only=True).summary()
    seconds, peak = time.perf_counter() - start, peak_mib(os.getpid())
    print(json.dumps({"selected": summary["selected"], "seconds": round(seconds, 1), "peak_mib": round(peak)}))


if __name__ == "__main__":
    main()
