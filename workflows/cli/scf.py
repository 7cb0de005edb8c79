"""`deltaks scf`."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from deltaks.workflows.cli import options as shared

if TYPE_CHECKING:
    from ase import Atoms

    from deltaks.engine.scf import Step

app = typer.Typer()
TITLES = {"delta": "Δ-KS", "pbe": "PBE", "hse06": "HSE06"}


@app.command()
def scf(
    file: Annotated[
        Path, typer.Argument(help="A CIF, POSCAR, extxyz or any other structure that ASE reads.")
    ],
    method: shared.Method = "delta",
    model: shared.Model = None,
    kpts: shared.Kpts = None,
    kspacing: shared.Kspacing = None,
    cutoff: shared.Cutoff = None,
    basis: shared.Basis = None,
    pseudo: shared.Pseudo = None,
    device: shared.Device = "cpu",
    symmetry: Annotated[bool, typer.Option(help="Use the space group to save k-points.")] = True,
    tolerance: Annotated[float | None, typer.Option(help="Of the density residual.")] = None,
    maxiter: Annotated[int | None, typer.Option(help="The most SCF steps.")] = None,
    extrapolate: Annotated[
        bool, typer.Option(help="Accept bonding far from the model's training set.")
    ] = False,
    index: Annotated[
        int | None, typer.Option(help="Which of several structures, from 0; -1 is the last.")
    ] = None,
    as_json: shared.Json = False,
) -> None:
    """Energy, band gap, forces and stress of one structure."""
    from deltaks.calculators import DeltaKS
    from deltaks.results import ase_results
    from deltaks.structures import read_structure

    start, atoms = time.perf_counter(), read_structure(file, index)
    parameters = shared.given(
        method=method, model=model, kpts=kpts, kspacing=kspacing, cutoff=cutoff, basis=basis, pseudo=pseudo,
        device=device, symmetry=symmetry, tolerance=tolerance, maxiter=maxiter, extrapolate=extrapolate,
    )  # fmt: skip
    calculator = DeltaKS(progress=_print_step, **parameters)
    calculator.get_potential_energy(atoms)
    calculation = calculator.calculation
    results = ase_results(calculation) | {
        "converged": True,
        "method": calculation.options.method,
        "symbols": atoms.get_chemical_symbols(),
        "kpoints": len(calculation.system.mesh_kpoints),
        "mesh": calculation.meshes.shape(),
        "steps": calculation.solution.steps,
    }
    results["seconds"] = time.perf_counter() - start
    if as_json:
        shared.print_json(results)
    else:
        print(summary(atoms, results))


def _print_step(step: "Step") -> None:
    shared.errors.print(f"SCF step {step.number:2d}   residual {step.residual:.1e}", style="dim")


def summary(atoms: "Atoms", results: dict[str, Any]) -> str:
    import numpy as np
    from ase.units import GPa

    def numbers(values: Any, width: int, decimals: int) -> str:
        return "".join(f"{value + 0.0:{width}.{decimals}f}" for value in np.round(values, decimals))

    def point(key: str) -> str:
        return f"({', '.join(numbers([x], 0, 3) for x in results[key])})"

    gap, direct, kbar = results["band_gap"], results["direct_gap"], results["stress"] / (GPa / 10)
    kind = "direct" if direct - gap < 1e-3 else f"indirect; the direct gap is {direct:.3f} eV"
    return "\n".join(
        [
            f"{atoms.get_chemical_formula('metal')}, {TITLES[results['method']]}: converged in "
            f"{results['steps']} steps and {results['seconds']:.1f} s, with {results['kpoints']} k-points",
            f"Energy    {results['energy']:.4f} eV",
            f"Band gap  {gap:.3f} eV without spin-orbit coupling, {kind}",
            f"          from k = {point('vbm_kpoint')} to {point('cbm_kpoint')}",
            f"Pressure  {numbers([-kbar[:3].mean()], 0, 2)} kbar",
            "Stress (kbar)" + "".join(f"{name:>9}" for name in ("xx", "yy", "zz", "yz", "xz", "xy")),
            " " * 13 + numbers(kbar, 9, 2),
            "Forces (eV/Å)" + "".join(f"{name:>9}" for name in "xyz"),
            *(
                f"{i:6d} {symbol:6}{numbers(force, 9, 4)}"
                for i, (symbol, force) in enumerate(
                    zip(results["symbols"], results["forces"], strict=True), 1
                )
            ),
        ]
    )
