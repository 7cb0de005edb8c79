"""Default results beside other codes': `python benchmarks/other_codes.py DATA [PART…]`.

DATA holds the published tables that docs/benchmarks/other-codes.md names. Each row goes to
results/other_codes.json as it ends, with and without the fixed corrections, and a row that is there is kept.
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
from cells import cubic
from rows import measure

from deltaks.calculators import DeltaKS
from deltaks.model.catalog import shipped_elements

HERE = Path(__file__).parent
sys.path.append(str(HERE.parent / "data/references"))
from comparison import difference, references  # noqa: E402

RESULTS = HERE / "results" / "other_codes.json"
KBAR = GPa / 10
# Each row's name, and what computes it with or without the corrections.
Rows = Iterator[tuple[str, Callable[[bool], dict[str, Any]]]]


def _halides(path: Path) -> list[Atoms]:
    cells = [atoms for atoms in read(path, ":") if set(atoms.symbols) <= shipped_elements()]
    return [atoms for atoms in cells if set(atoms.symbols) & {"Cl", "Br", "I"}]


def _gaps(atoms: Atoms, pbe: float, hse06: float, corrections: bool, **settings: Any) -> dict[str, float]:
    """Ours less the published ones, in eV."""
    ours = DeltaKS(corrections=corrections, **settings)
    errors = {"gap": ours.get_property("band_gap", atoms) - hse06}
    errors["interval"] = ours.get_property("band_gap_uncertainty", atoms)
    ours.set(method="pbe")
    errors["pbe"] = ours.get_property("band_gap", atoms) - pbe
    return errors | {"shift": errors["gap"] - errors["pbe"]}


def borlido(data: Path) -> Rows:
    for atoms in _halides(data / "gaps" / "borlido_cubic.extxyz.gz"):
        yield atoms.info["name"], partial(_gaps, atoms, atoms.info["gap_pbe"], atoms.info["gap_hse06"])


def kim(data: Path) -> Rows:
    """The first cell of each compound of MA or FA."""
    cells = {atoms.info["label"]: atoms for atoms in _halides(data / "gaps" / "kim_hoip.extxyz.gz")[::-1]}
    for name, atoms in sorted(cells.items()):
        if name.startswith(("Methylammonium", "Formamidinium")):
            published = atoms.info["gap_gga"], atoms.info["gap_hse06"]
            yield name, partial(_gaps, atoms, *published, kspacing=0.25, tolerance=1e-3)


def vasp(data: Path) -> Rows:
    def errors(atoms: Atoms, gap: float, corrections: bool) -> dict[str, float]:
        ours = DeltaKS(corrections=corrections)
        found = {"gap": ours.get_property("band_gap", atoms) - gap}
        found["interval"] = ours.get_property("band_gap_uncertainty", atoms)
        if atoms.calc:
            found["force"] = ours.get_forces(atoms)[0, 0] - atoms.get_forces()[0, 0]
            found["force_interval"] = ours.get_property("force_uncertainty", atoms)[0]
            found["stress"] = (ours.get_stress(atoms) - atoms.get_stress())[0] / KBAR
        return found

    yield "Cs2SnI6", partial(errors, read(data / "reference" / "Cs2SnI6_HSE06.vasprun.xml.gz"), 0.616)
    yield "MAPbI3", partial(errors, read(data / "structures" / "MAPbI3_cubic_effmass.vasp"), 2.032)


def plane_waves(_: Path) -> Rows:
    """Quantum ESPRESSO's PBE less ours. A reaction's products have the cutoff of its compound."""

    def errors(atoms: Atoms, corrections: bool) -> dict[str, Any]:
        found = difference(atoms, corrections)
        return {
            "energy": found.energy / len(atoms),
            "forces": np.abs(found.forces).mean(),
            "stress": np.abs(found.stress[:3]).mean() / KBAR,
            "gap": np.abs(found.gaps).max(),
        }

    for atoms in references("test"):
        yield f"{atoms.info['name']}, {atoms.info['cutoff']} Ry", partial(errors, atoms)


def force_constants(_: Path) -> Rows:
    """The self term of one atom at phonopy's step, less that at five times the step, in eV/Å²."""

    def errors(name: str, atom: int, corrections: bool) -> dict[str, float]:
        found, calculator = {}, DeltaKS(corrections=corrections, kpts=(4, 4, 4))
        for step in 0.01, 0.05:
            atoms = cubic(name)
            atoms.positions[atom, 1] += step
            found[f"at {step}"] = -calculator.get_forces(atoms)[atom, 1] / step
        return found

    for name, atom in ("CsPbBr3", 2), ("CsPbCl3", 2), ("CsSnI3", 2), ("KGeBr3", 0):
        yield name, partial(errors, name, atom)


def elements(data: Path) -> Rows:
    """Lattice constants over the all-electron ones, in per cent, from the pressure at those."""
    table = pd.read_csv(data / "eos" / "acwf_all_electron.csv", index_col="system")
    cells = {atoms.info["file"]: atoms for atoms in read(data / "eos" / "acwf_structures.extxyz.gz", ":")}

    def errors(symbol: str, form: str, corrections: bool) -> dict[str, float]:
        atoms, row = cells[f"{symbol}-{form}.xsf"].copy(), table.loc[f"{symbol}-X/{form}"]
        atoms.set_cell(atoms.cell * (row.v0_ang3_per_atom * len(atoms) / atoms.get_volume()) ** (1 / 3), True)
        ours = DeltaKS(method="pbe", smearing=0.0045 * Ry, kspacing=0.13, corrections=corrections)
        return {"lattice": -100 * ours.get_stress(atoms)[0] / (3 * row.b0_gpa * GPa)}

    for form, symbols in ("Diamond", "C Ge Sn"), ("FCC", "Ag In Pb"), ("SC", "Sb Bi"), ("BCC", "Na K Rb Cs"):
        yield from ((symbol, partial(errors, symbol, form)) for symbol in symbols.split())


PARTS = {part.__name__: part for part in (plane_waves, borlido, vasp, kim, elements, force_constants)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("parts", nargs="*", metavar=" ".join(PARTS))
    arguments = parser.parse_args()
    for corrections, title in (True, "corrected"), (False, "uncorrected"):
        for part in arguments.parts or PARTS:
            for name, compute in PARTS[part](arguments.data):
                measure(RESULTS, (part, name, title), partial(compute, corrections))
