"""The options that say where independent jobs run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich import progress

from deltaks.jobs import Runner
from deltaks.workflows.cli.options import errors, with_options
from deltaks.workflows.executor import Executor


def _options(
    workers: Annotated[
        int, typer.Option(min=1, max=10_000, help="Processes, or queue jobs, that work at once.")
    ] = 1,
    threads: Annotated[
        int | None, typer.Option(min=1, help="Of each worker; by default the cores are shared.")
    ] = None,
    cluster: Annotated[str | None, typer.Option(help="A Dask scheduler's address, or slurm or pbs.")] = None,
    interface: Annotated[
        str | None, typer.Option(help="The network on which a queue's workers connect.")
    ] = None,
) -> None:
    """Only the signature is used."""


with_executor = with_options(_options, lambda values: {"executor": Executor(**values)}, "executor")


@contextmanager
def running(executor: Executor) -> Iterator[Runner]:
    """A runner with a progress bar on standard error."""
    with executor.open() as runner:

        def shown(
            function: Callable[[Any], Any], items: Sequence[Any], name: str
        ) -> Iterator[tuple[int, Any]]:
            outcomes = runner(function, items, name)
            yield from progress.track(
                outcomes, name, len(items), console=errors, disable=not errors.is_terminal
            )

        yield shown
