"""`deltaks scf`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deltaks.errors import DeltaKSError, UnfinishedError
from deltaks.jobs import in_order
from deltaks.workflows.cli import options as shared
from deltaks.workflows.cli import parallel
from deltaks.workflows.cli.calculator import (
    STRUCTURE,
    Index,
    gap_lines,
    numbers,
    spin_lines,
    title_of,
    vacuum_lines,
    with_calculator,
)
from deltaks.workflows.executor import Executor

if TYPE_CHECKING:
    from deltaks.engine.scf.loop import Step

app = typer.Typer()


@app.command()
@parallel.with_executor
@with_calculator
def scf(
    executor: Executor,
    files: Annotated[list[Path], typer.Argument(help=STRUCTURE)],
    method: shared.Method = "delta",
    index: Index = None,
    every: Annotated[bool, typer.Option("--all", help="Every structure of each file.")] = False,
    as_json: shared.Json = False,
    **parameters: Any,
) -> None:
    """Energy, band gap, forces and stress. For several orderings of an alloy, the gap's mean and spread."""
    from deltaks.calculators import DeltaKS
    from deltaks.io.structures import read_structure, read_structures
    from deltaks.workflows.properties.single_points import gap_statistics, single_point

    if every:
        named = [(f"{file}@{n}", atoms) for file in files for n, atoms in enumerate(read_structures(file))]
    else:
        named = [(str(file), read_structure(file, index)) for file in files]
    DeltaKS(method=method, **parameters)  # a bad setting stops the command, and not each job
    single = len(named) == 1 and not every
    progress = _print_step if single and executor.cluster is None else None
    with parallel.running(replace(executor, workers=min(executor.workers, len(named)))) as runner:
        job = partial(single_point, method=method, progress=progress, **parameters)
        outcomes = in_order(runner, job, [atoms for _, atoms in named], "Structures")
    if single and isinstance(outcomes[0], DeltaKSError):
        raise outcomes[0]
    rows = [
        {"file": name} | ({"error": str(outcome)} if isinstance(outcome, DeltaKSError) else outcome)
        for (name, _), outcome in zip(named, outcomes, strict=True)
    ]
    failed = [row for row in rows if "error" in row]
    results = outcomes[0] if single else {"structures": rows} | ({} if failed else gap_statistics(rows))
    if as_json:
        shared.print_json(results)
    else:
        print(summary(results) if single else table(results))
    if failed:
        first = f"{failed[0]['file']}: {failed[0]['error']}"
        raise UnfinishedError(f"{len(failed)} of {len(rows)} structures failed, the first being {first}")


def _print_step(step: Step) -> None:
    shared.errors.print(f"SCF step {step.number:2d}   residual {step.residual:.1e}", style="dim")


def table(results: dict[str, Any]) -> str:
    lines = [f"{'Energy (eV)':>14}{'Gap (eV)':>10}{'With SOC':>10}  Structure"]
    for row in results["structures"]:
        if "error" in row:
            lines.append(f"{'failed':>34}  {row['file']}: {row['error']}")
            continue
        coupled = f"{row['band_gap_soc']:.3f}" if "band_gap_soc" in row else ""
        lines.append(f"{row['energy']:14.4f}{row['band_gap']:10.3f}{coupled:>10}  {row['file']}")
    for name, title in ("band_gap", "Band gap"), ("band_gap_soc", "With spin-orbit coupling"):
        if f"{name}_mean" in results:
            mean, spread = results[f"{name}_mean"], results[f"{name}_std"]
            lines.append(f"{title}: mean {mean:.3f} eV, standard deviation {spread:.3f} eV")
    return "\n".join(lines)


def _uncertainty_lines(results: dict[str, Any]) -> list[str]:
    if "band_gap_uncertainty" not in results:
        return []
    gap, force = results["band_gap_uncertainty"], results["force_uncertainty"].max()
    against = f"a converged {results['target']} in another code"
    if results["uncertainty_against"] == "deltaks":
        against = f"deltaks's own {results['target']}, which may be far from other codes' without corrections"
    return [
        f"Errors    90% intervals: ±{gap:.3f} eV on the gap, up to ±{force:.3f} eV/Å on forces,",
        f"          against {against}",
    ]


def summary(results: dict[str, Any]) -> str:
    from ase.units import GPa

    kbar, magnetic = results["stress"] / (GPa / 10), results["spin_polarised"]
    rows = zip(results["symbols"], results["forces"], results["magmoms"], strict=True)
    title = title_of(results["method"]) + (
        f" + {results['dispersion'].upper()}" if results["dispersion"] else ""
    )
    width = results["smearing"] * (abs(results["free_energy"] - results["energy"]) > 5e-5)
    return "\n".join(
        [
            f"{results['formula']}, {title}: converged in "
            f"{results['steps']} steps and {results['seconds']:.1f} s, with {results['kpoints']} k-points",
            f"Energy    {results['energy']:.4f} eV"
            + (f"; free energy {results['free_energy']:.4f} eV at kT = {width:g} eV" if width else ""),
            *gap_lines(results, results["soc"]),
            f"          This is {results['target']}'s gap, not what a measurement would give",
            *(
                ["          Energy, forces and stress are without spin-orbit coupling"]
                if results["soc"]
                else []
            ),
            *_uncertainty_lines(results),
            *spin_lines(results),
            *vacuum_lines(results),
            f"Pressure  {numbers([-kbar[:3].mean()], 0, 2)} kbar",
            "Stress (kbar)" + "".join(f"{name:>9}" for name in ("xx", "yy", "zz", "yz", "xz", "xy")),
            " " * 13 + numbers(kbar, 9, 2),
            "Forces (eV/Å)" + "".join(f"{name:>9}" for name in "xyz") + "   Moment (μB)" * magnetic,
            *(
                f"{i:6d} {symbol:6}{numbers(force, 9, 4)}{numbers([moment], 9, 3) * magnetic}"
                for i, (symbol, force, moment) in enumerate(rows, 1)
            ),
        ]
    )
