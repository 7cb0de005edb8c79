"""The `deltaks` command. Command modules import their heavy dependencies only when they run."""

import sys

import typer

from deltaks.errors import DeltaKSError

app = typer.Typer(
    help="Hybrid-quality gaps, forces and stresses of halide perovskites at the cost of PBE.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)


def main() -> None:
    try:
        app()
    except (DeltaKSError, OSError) as error:
        sys.exit(f"deltaks: {' '.join(str(error).split())}")
