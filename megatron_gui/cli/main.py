"""The `megatron-gui` executable."""

import sys
import traceback

import typer

from data_prep.errors import InputError
from megatron_gui.cli import audit, data, mining, models, scoring
from megatron_gui.parallel.stopping import CRASHED, REFUSED, RunFailed, leave

app = typer.Typer(
    help="Train GUI agents: mine, import and pack trajectories, train Qwen2.5-VL on Megatron-Core, and score it.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.command()(models.demo)
app.command()(models.init)
app.command("import")(data.import_)
app.command()(mining.mine)
app.command()(mining.label)
app.command()(mining.distill)
app.command()(mining.search)
app.command()(mining.channels)
app.command()(mining.video2action)
app.command()(audit.audit)
app.command()(data.curate)
app.command()(data.pack)
app.command()(data.unpack)
app.command()(data.inspect)
app.command()(data.view)
app.command()(models.plan)
app.command()(models.train)
app.command()(models.export)
app.command("eval")(scoring.eval_)
app.command()(scoring.compare)


def main() -> None:
    try:
        app()
    except (InputError, RunFailed, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        leave(CRASHED if isinstance(error, OSError) else REFUSED)
    except Exception:
        traceback.print_exc()
        leave(CRASHED)
