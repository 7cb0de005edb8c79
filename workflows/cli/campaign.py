"""`deltaks campaign`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from deltaks.errors import DeltaKSError, InputError
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli import parallel
from deltaks.workflows.executor import Executor

app = typer.Typer()


@app.command()
@parallel.with_executor
def campaign(
    output: Annotated[
        Path, typer.Option("--output", "-o", help="The campaign's folder; give it again to resume.")
    ],
    executor: Executor,
    config: Annotated[Path | None, typer.Argument(help="A TOML file with the ions, aim and budget.")] = None,
    status: Annotated[
        bool, typer.Option("--status", help="Only show how far the folder's campaign is.")
    ] = False,
    device: shared.Device = "cpu",
    as_json: shared.Json = False,
) -> None:
    """Screens candidates, computes the most promising with Δ-KS, refits, and repeats."""
    if status:
        from deltaks.workflows.campaign import folder

        found = folder.status(output)
    elif config is None:
        raise InputError("give a config file, or --status")
    else:
        from deltaks.workflows.campaign.config import read_config
        from deltaks.workflows.campaign.loop import Campaign

        job = Campaign(read_config(config), output, device, say=shared.errors.print)
        with parallel.running(executor) as job.runner:
            found = job.run()
    if as_json:
        shared.print_json(found)
    else:
        print(summary(found, output))
    if not (status or found["computed"]):
        raise DeltaKSError(f"no candidate got a result: {output / 'table.csv'} has the causes")


def summary(found: dict[str, Any], output: Path) -> str:
    lines = [
        "{state}: {computed} computed and {failed} failed of a budget of {budget}; {meet_aim} meet the aim",
        "{candidates} candidates, and {left_out} left out",
    ]
    if found["state"] != "finished":
        lines.append("Round {round}: {jobs_done} of {jobs} jobs of this stage are done")
    lines = [line.format(**found) for line in lines]
    if found["leaders"]:
        lines.append(f"Best: {', '.join(found['leaders'])}")
    if found["state"] == "finished":
        lines.append(f"Report: {output / 'report.html'}")
    return f"{output}, " + "\n".join(lines)
