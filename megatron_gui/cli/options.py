"""The options and the printing that several commands share."""

import json
import sys
from collections.abc import Iterable
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from data_prep.errors import InputError

if TYPE_CHECKING:
    from data_prep.jobs.runner import Runner
    from data_prep.records.rejects import Reject

Out = Annotated[Path, Option(help="The folder to write.")]
MaxRejected = Annotated[float, Option(min=0, max=1, help="Fail if a larger share of the records is rejected.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Workers = Annotated[
    int | None, Option(min=1, help="Processes, here or in each SLURM job.", show_default="all cores; 8 with --slurm")
]
Slurm = Annotated[
    str | None, Option(help="Run as a SLURM array: 'jobs=32', then any sbatch options, as in 'partition=cpu'.")
]
Settings = Annotated[list[str] | None, Option("--set", metavar="NAME=VALUE", help="An option of this dataset.")]
SHOWN_REJECTS = 10


def pairs(option: str, words: list[str] | None) -> dict[str, str]:
    if odd := next((word for word in words or () if "=" not in word), None):
        raise InputError(f"{option} takes NAME=VALUE, not {odd!r}")
    return {name.strip(): value for name, _, value in (word.partition("=") for word in words or ())}


def make_runner(workers: int | None, slurm: str | None = None) -> "Runner":
    from data_prep.jobs.array import Array
    from data_prep.jobs.runner import Runner

    return Runner(workers, None if slurm is None else Array.parse(slurm), progress=sys.stderr.isatty())


def show(values: dict[str, Any], as_json: bool = False, indent: str = "") -> None:
    if as_json:
        print(json.dumps(values, indent=2, ensure_ascii=False))
        return
    for name, value in values.items():
        if isinstance(value, dict | list):
            if value:
                print(f"{indent}{name}")
            if isinstance(value, dict):
                show(value, indent=indent + "  ")
            else:
                print("".join(f"{indent}  {line}\n" for line in value), end="")
        else:
            text = f"{value:,.3f}" if isinstance(value, float) else f"{value:,}" if type(value) is int else value
            print(f"{indent + name:<27} {text}")


def show_rejects(rejects: Iterable["Reject"], count: int, out: Path) -> None:
    from data_prep.records.rejects import rejects_folder

    for reject in islice(rejects, SHOWN_REJECTS):
        print(f"rejected {reject}", file=sys.stderr)
    if count:
        print(f"{count} rejected in all, listed in {rejects_folder(out)}", file=sys.stderr)
