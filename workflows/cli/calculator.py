"""The calculator's parameters as options, for every command that runs it."""

from pathlib import Path
from typing import Annotated, Any

import typer

from deltaks.engine.electrons import CLOSED_SHELLS
from deltaks.workflows.cli import options as shared

STRUCTURE = "A CIF, POSCAR, extxyz or any other structure that ASE reads."
File = Annotated[Path, typer.Argument(help=STRUCTURE)]
Index = Annotated[int | None, typer.Option(help="Which of several structures, from 0; -1 is the last.")]


def _options(
    model: shared.Model = None,
    kpts: shared.Kpts = None,
    kspacing: shared.Kspacing = None,
    cutoff: shared.Cutoff = None,
    basis: shared.Basis = None,
    pseudo: shared.Pseudo = None,
    soc: Annotated[bool, typer.Option(help="Spin-orbit coupling, in gaps and bands but not forces.")] = False,
    dispersion: Annotated[
        str | None, typer.Option(help="d3, d3bj or none. relax and eos use d3 by default.")
    ] = None,
    smearing: Annotated[float | None, typer.Option(help="Fermi-Dirac width in eV, for metals.")] = None,
    charge: Annotated[
        float | None, typer.Option(help="Of the cell; by default the initial charges' sum.")
    ] = None,
    spinpol: Annotated[
        bool | None, typer.Option(help="Collinear spin; by default with initial moments or an open shell.")
    ] = None,
    dipole: Annotated[bool | None, typer.Option(help="The dipole correction; by default for a slab.")] = None,
    device: shared.Device = "cpu",
    symmetry: Annotated[bool, typer.Option(help="Use the space group to save k-points.")] = True,
    tolerance: Annotated[float | None, typer.Option(help="Of the density residual.")] = None,
    maxiter: Annotated[int | None, typer.Option(help="The most SCF steps.")] = None,
    extrapolate: Annotated[bool, typer.Option(help="Accept bonding far from the training set.")] = False,
    corrections: Annotated[
        bool | None, typer.Option(help="Core exchange and the correction to plane waves; on by default.")
    ] = None,
) -> None:
    """Only the signature is used."""


# Turns a command's `**parameters` into these options, and passes it those that have a value.
with_calculator = shared.with_options(_options, lambda values: shared.given(**values), "parameters")


def title_of(method: str) -> str:
    from deltaks.methods import method_named

    return method_named(method).title


def numbers(values: Any, width: int, decimals: int) -> str:
    return "".join(f"{round(value, decimals) + 0.0:{width}.{decimals}f}" for value in values)


def spin_lines(results: dict[str, Any]) -> list[str]:
    """Nothing for a neutral cell whose shells are all closed."""
    if "spin_start" not in results:  # a relaxation's summary has only the moments
        return [f"Moment    {numbers([results['magmom']], 0, 3)} μB"] if "magmom" in results else []
    lines = [f"Charge    {results['charge']:+g}, in a uniform background"] if results["charge"] else []
    if results["spin_polarised"]:
        moment = numbers([results["magmom"]], 0, 3)
        return [*lines, f"Moment    {moment} μB, starting from {results['spin_start']}"]
    return lines + [f"No spin   {results['spin_start']}"] * (results["spin_start"] != CLOSED_SHELLS)


def vacuum_lines(results: dict[str, Any]) -> list[str]:
    if "vacuum_levels" not in results:
        return []
    rows = {"Ionisation energy": "ionisation_energies", "Electron affinity": "electron_affinities"}
    rows = {"Vacuum level": "vacuum_levels"} | (
        rows if results["band_gap"] else {"Work function": "work_functions"}
    )
    return [
        f"{'Slab, with the dipole correction (eV)':39}{'lower':>8}{'upper':>8}",
        *(f"{'':10}{title:29}{numbers(results[key], 8, 3)}" for title, key in rows.items()),
    ]


def gap_lines(results: dict[str, Any], soc: bool) -> list[str]:
    def point(key: str) -> str:
        return f"({', '.join(numbers([x], 0, 3) for x in results[key])})"

    gap, direct = results["band_gap"], results["direct_gap"]
    coupling = f"{'with' if soc else 'without'} spin-orbit coupling"
    kind = "direct" if direct - gap < 1e-3 else f"indirect; the direct gap is {direct:.3f} eV"
    lines = [f"Band gap  none {coupling}"]
    if gap:
        lines = [
            f"Band gap  {gap:.3f} eV {coupling}, {kind}",
            f"          from k = {point('vbm_kpoint')} to {point('cbm_kpoint')}",
        ]
    if "band_gap_soc" in results and not soc:
        lines.append(f"          {results['band_gap_soc']:.3f} eV with spin-orbit coupling")
    return lines
