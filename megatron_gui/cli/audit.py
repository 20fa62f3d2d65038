"""The command that scores mined records against an input log."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from megatron_gui.cli.options import AsJson, show


def audit(
    records: Annotated[Path, Argument(help="Mined records: a file or a folder.")],
    truth: Annotated[Path, Option(help="Records of the same videos, made by `import recording`.")],
    seconds: Annotated[float, Option(help="How far a mined action's time may be off.")] = 1.0,
    as_json: AsJson = False,
) -> None:
    """Score mined actions and their screenshots against what an input log says happened."""
    from data_prep.mining.audit import audit

    report = audit(records, truth, seconds)
    if as_json:
        show(report, as_json)
        return
    print(f"{'':<14}" + "".join(f"{name:>10}" for name in report["all"]))
    for name, scores in {**report["types"], "all": report["all"]}.items():
        cells = ("-" if v is None else f"{v:.3f}" if isinstance(v, float) else v for v in scores.values())
        print(f"{name:<14}" + "".join(f"{cell:>10}" for cell in cells))
    print()
    for name, share in report["shares"].items():
        print(f"{name:<18}{share:>6.1%} of {report['shares_of'][name]}")
