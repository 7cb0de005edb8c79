"""Oxides, fluorides, chalcogenides and magnets beside other codes.

    python benchmarks/beyond_halides.py DATA [PART…]

DATA holds the published tables that docs/benchmarks/other-codes.md names. Each row goes to
results/beyond_halides.json as it ends, and a row that is there is kept. Errors are ours less theirs.
"""

import argparse
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ase import Atoms
from ase.io import read
from ase.units import GPa, Ry
from rows import measure

from deltaks import defaults
from deltaks.calculators import DeltaKS

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "data/references"))
from comparison import references  # noqa: E402

RESULTS = HERE / "results" / "beyond_halides.json"
SQUEEZE = 0.99  # of the lattice, for the bulk modulus
Rows = Iterator[tuple[str, Callable[[], dict[str, Any]]]]


def plane_waves(_: Path, corrections: bool = True) -> Rows:
    """The pressure's error over three bulk moduli is that of the lattice constant."""

    def errors(reference: Atoms) -> dict[str, float]:
        points, info, atoms = reference.info["kpoints"], reference.info, reference.copy()
        settings = {"kpts": points[:-1, :3], "smearing": info["smearing"], "tolerance": 2e-4}
        atoms.calc = DeltaKS(method="pbe", corrections=corrections, **settings)
        forces, stress = atoms.get_forces() - reference.get_forces(), atoms.get_stress()
        solved, top = atoms.calc.calculation, info["occupied"]
        ours = solved.bands(points[:, :3])[:, solved.crystal.occupied - 1 :] * 2 * Ry
        gaps = [bands[:, 1].min() - bands[:, 0].max() for bands in (ours, info["bands"][:, top - 1 :])]
        found = {"forces": np.abs(forces).mean(), "gap": gaps[0] - gaps[1]}
        found["pressure"] = pressure = (reference.get_stress() - stress)[:3].mean() / GPa
        if corrections:
            atoms.set_cell(atoms.cell * SQUEEZE, scale_atoms=True)
            found["modulus"] = (stress - atoms.get_stress())[:3].mean() / GPa / (-3 * np.log(SQUEEZE))
            found["lattice"] = 100 * pressure / (3 * found["modulus"])
        return found

    return ((str(atoms.symbols), partial(errors, atoms)) for atoms in references("wider-test"))


def uncorrected(data: Path) -> Rows:
    return plane_waves(data, corrections=False)


def all_electron(data: Path) -> Rows:
    """Lattice constants of the oxides XO and XO2 in per cent, from the pressure at the all-electron ones."""
    table = pd.read_csv(data / "eos" / "acwf_all_electron.csv", index_col="system")
    cells = {atoms.info["file"]: atoms for atoms in read(data / "eos" / "acwf_structures.extxyz.gz", ":")}

    def errors(name: str) -> dict[str, float]:
        atoms, row = cells[f"{name}.xsf"].copy(), table.loc[name]
        atoms.set_cell(atoms.cell * (row.v0_ang3_per_atom * len(atoms) / atoms.get_volume()) ** (1 / 3), True)
        ours = DeltaKS(method="pbe", smearing=0.0045 * Ry, kspacing=0.15, spinpol=False, tolerance=3e-4)
        return {"lattice": -100 * ours.get_stress(atoms)[0] / (3 * row.b0_gpa * GPa)}

    cations = sorted(defaults.CUTOFFS.keys() - {"H", "C", "N", "O", "F", "S", "Se", "Cl", "Br", "I"})
    return ((f"{x}-{form}", partial(errors, f"{x}-{form}")) for form in ("XO", "XO2") for x in cations)


def _published_gaps(method: str, data: Path) -> Rows:
    def errors(atoms: Atoms) -> dict[str, float]:
        gap = DeltaKS(method=method, tolerance=1e-3).get_property("band_gap", atoms)
        return {"gap": gap - atoms.info[f"gap_{method}"]}

    cells = read(data / "gaps" / "borlido_cubic.extxyz.gz", ":")
    for atoms in sorted(cells, key=lambda own: defaults.NON_METALS.isdisjoint(own.symbols)):
        if atoms.symbols.species() <= defaults.CUTOFFS.keys():
            yield f"{atoms.info['name']} {atoms.info['mp_id']}", partial(errors, atoms)


def pbe_gaps(data: Path) -> Rows:
    return _published_gaps("pbe", data)


def hse06_gaps(data: Path) -> Rows:
    return _published_gaps("hse06", data)


def magnets(_: Path) -> Rows:
    """Free energies and the largest moments, ours and then theirs."""

    def both(reference: Atoms) -> dict[str, Any]:
        atoms = reference.copy()
        atoms.calc = DeltaKS(method="pbe", kpts=reference.info["kpts"], smearing=reference.info["smearing"])
        return {
            "energy": [atoms.get_potential_energy(force_consistent=True), reference.get_potential_energy()],
            "moment": [own.get_magnetic_moments().max() for own in (atoms, reference)],
        }

    for atoms in references("magnets"):
        yield f"{atoms.get_chemical_formula('metal', True)} {atoms.info['family']}", partial(both, atoms)


PARTS = {
    part.__name__: part for part in (plane_waves, magnets, pbe_gaps, all_electron, hse06_gaps, uncorrected)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar=" ".join(PARTS))
    arguments = parser.parse_args()
    for part in arguments.parts or PARTS:
        for name, compute in PARTS[part](arguments.data):
            measure(RESULTS, (part, name), compute)
