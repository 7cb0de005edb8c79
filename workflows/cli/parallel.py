"""The options that say where independent jobs run."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Annotated, Any

import typer
from rich import progress

from deltaks.jobs import Runner
from deltaks.workflows.cli.options import errors
from deltaks.workflows.executor import Executor

Workers = Annotated[int, typer.Option(min=1, max=10_000, help="Processes, or queue jobs, that work at once.")]
Threads = Annotated[int | None, typer.Option(min=1, help="Of each worker; by default the cores are shared.")]
Cluster = Annotated[str | None, typer.Option(help="A Dask scheduler's address, or slurm or pbs.")]
Interface = Annotated[str | None, typer.Option(help="The network on which a queue's workers connect.")]


@contextmanager
def running(
    workers: int, threads: int | None, cluster: str | None, interface: str | None
) -> Iterator[Runner]:
    """A runner with a progress bar on standard error."""
    with Executor(workers, threads, cluster, interface).open() as runner:

        def shown(
            function: Callable[[Any], Any], items: Sequence[Any], name: str
        ) -> Iterator[tuple[int, Any]]:
            outcomes = runner(function, items, name)
            yield from progress.track(
                outcomes, name, len(items), console=errors, disable=not errors.is_terminal
            )

        yield shown
