"""The `deltaks` command. Command modules import their heavy dependencies only when they run."""

import io
import os
import sys

import typer

from deltaks.errors import DeltaKSError, is_out_of_memory
from deltaks.workflows.cli import build, campaign, foreign, piezo, properties, scf, screening, training

app = typer.Typer(
    help="Hybrid-quality gaps, forces and stresses of perovskites at the cost of PBE.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
app.add_typer(scf.app)
app.add_typer(properties.app)
app.add_typer(build.app)
app.add_typer(training.app)
app.add_typer(foreign.app)
app.add_typer(screening.app)
app.add_typer(campaign.app)
app.add_typer(piezo.app, name="piezo")


def main() -> None:
    os.environ.setdefault("NUMBA_DISABLE_JIT", "1")  # compiling shap's loops takes longer than running them
    if isinstance(sys.stdout, io.TextIOWrapper):  # a file's name need not be text in any encoding
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        sys.exit(app(sys.argv[1:] or ["--help"], standalone_mode=False))
    except typer.TyperException as error:
        cause = error.format_message() if hasattr(error, "format_message") else str(error)
    except (DeltaKSError, OSError) as error:
        cause = str(error)
    except (MemoryError, RuntimeError) as error:
        if not is_out_of_memory(error):
            raise
        cause = "out of memory"
    sys.exit(f"deltaks: {' '.join(cause.split())}")
