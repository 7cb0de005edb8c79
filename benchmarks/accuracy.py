"""The engine's accuracy figures. Runs the named checks, or all, and adds them to results/accuracy.json."""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.dft.bandgap import bandgap
from ase.units import Bohr, GPa, Hartree
from cells import MAIN, kmesh, rattled
from pyscf.pbc import dft, gto

from deltaks import KRKS
from deltaks.calculators import DeltaKS
from deltaks.defaults import CUTOFFS, default_kspacing

RESULTS = Path(__file__).parent / "results"
KBAR = GPa / 10
Rows = Iterator[tuple[str, dict[str, float]]]


def triclinic() -> Atoms:
    atoms = rattled("CsPbI3", 4)
    atoms.set_cell(atoms.cell @ [[1.02, 0.03, -0.01], [0, 1.01, 0.025], [0.015, 0, 0.98]], scale_atoms=True)
    return atoms


def stock() -> Rows:
    """Ours minus stock PySCF, for triclinic AlP on a mesh with complex k-points."""
    lattice = [[0.1, 2.75, 2.65], [2.7, 0.05, 2.8], [2.72, 2.6, -0.15]]
    cell = gto.M(
        a=lattice,
        atom="Al 0.05 -0.02 0; P 1.45 1.25 1.35",
        basis="gth-dzvp-molopt-sr",
        pseudo="gth-pbe",
        ke_cutoff=40,
        verbose=0,
    )
    for method in "pbe", "hse06":
        ours, theirs = (
            KRKS(cell, cell.make_kpts([3, 1, 1]), method),
            dft.KRKS(cell, cell.make_kpts([3, 1, 1]), method),
        )
        ours.kernel()
        theirs.kernel(ours.make_rdm1())
        gaps = [min(e[4] for e in run.mo_energy) - max(e[3] for e in run.mo_energy) for run in (ours, theirs)]
        row = {
            "energy (mHa)": 1e3 * (ours.e_tot - theirs.e_tot),
            "gap (meV)": 1e3 * Hartree * (gaps[0] - gaps[1]),
        }
        if method == "pbe":
            difference = ours.Gradients().kernel() - theirs.Gradients().kernel()
            row["largest force (meV/Å)"] = 1e3 * np.abs(difference).max() * Hartree / Bohr
        yield method, row


def differences() -> Rows:
    """Analytic minus central differences, along a random displacement and a random strain."""
    for method in "pbe", "delta", "hse06":
        calculator, rng = DeltaKS(method=method, kpts=(3, 3, 4)), np.random.default_rng(0)
        forces, stress = calculator.get_forces(triclinic()), calculator.get_stress(triclinic())
        move, strain = (x / np.linalg.norm(x) for x in (rng.normal(size=(5, 3)), rng.normal(size=6)))
        tensor, slopes = (strain * [1, 1, 1, 0.5, 0.5, 0.5])[[[0, 5, 4], [5, 1, 3], [4, 3, 2]]], np.zeros(2)
        for sign in 1, -1:
            moved, strained = triclinic(), triclinic()
            moved.positions += 0.02 * sign * move
            strained.set_cell(strained.cell @ (np.eye(3) + 0.003 * sign * tensor), scale_atoms=True)
            slopes += (
                sign
                * np.array([calculator.get_potential_energy(a) for a in (moved, strained)])
                / [0.04, 0.006]
            )
        force, pressure = (
            (forces * move).sum() + slopes[0],
            stress @ strain - slopes[1] / triclinic().get_volume(),
        )
        yield method, {"force (meV/Å)": 1e3 * force, "stress (kbar)": pressure / KBAR}


def gpaw() -> Rows:
    """Default PBE minus GPAW's, at equal k-points."""
    for key, reference in json.loads((RESULTS / "gpaw.json").read_text()).items():
        name, seed = key.split("/")
        atoms = rattled(name, int(seed))
        atoms.calc = DeltaKS(method="pbe", kpts=kmesh(name))
        force, stress = (
            np.abs(atoms.get_forces() - reference["forces"]).mean(),
            atoms.get_stress() - reference["stress"],
        )
        gap = bandgap(atoms.calc)[0] - reference["gap"]
        yield (
            key,
            {
                "gap (eV)": gap,
                "force MAE (eV/Å)": force,
                "mean normal stress (kbar)": stress[:3].mean() / KBAR,
            },
        )


def converged(names: tuple[str, ...] = MAIN) -> Rows:
    """Default PBE minus PBE at twice the cutoff and 0.6 of the k-spacing."""
    for name in names:
        atoms = rattled(name, 1)
        cutoff, kspacing = Hartree * max(CUTOFFS[s] for s in atoms.symbols), default_kspacing(atoms.symbols)
        both = DeltaKS(method="pbe"), DeltaKS(method="pbe", cutoff=2 * cutoff, kspacing=0.6 * kspacing)
        gap, forces, stress = (
            np.subtract(*[c.get_property(p, atoms) for c in both]) for p in ("band_gap", "forces", "stress")
        )
        yield (
            name,
            {
                "gap (eV)": gap,
                "largest force (eV/Å)": np.abs(forces).max(),
                "largest stress (kbar)": np.abs(stress).max() / KBAR,
            },
        )


def other_elements() -> Rows:
    """The same for the elements that the shipped model does not have."""
    return converged(("RbGeI3", "KGeBr3", "Cs2NaSbI6", "Cs2AgBiBr6", "Cs2AgInCl6", "MAPbI3"))


def edge_shift() -> Rows:
    """HSE06's gap minus PBE's, on the labels' k-mesh and on 12 × 12 × 12."""
    for name in "CsPbI3", "CsSnI3", "CsSnBr3":
        shifts = []
        for kpts in None, (12, 12, 12):
            gaps = [
                DeltaKS(method=m, kpts=kpts).get_property("band_gap", rattled(name, 1))
                for m in ("hse06", "pbe")
            ]
            shifts.append(gaps[0] - gaps[1])
        yield name, {"shift (eV)": shifts[0], "minus converged (eV)": shifts[0] - shifts[1]}


def invariance() -> Rows:
    """Δ-KS for the same crystal described otherwise, minus that for the plain cell."""
    cells = {name: triclinic() for name in ("plain", "rotated", "translated", "unwrapped", "skewed")}
    cells["rotated"].rotate(37, (1, 2, 3), rotate_cell=True)
    cells["translated"].translate([0.31, -7.77, 2.13])
    cells["unwrapped"].positions += np.random.default_rng(0).integers(-3, 4, (5, 3)) @ triclinic().cell
    cells["skewed"].set_cell([[1, 0, 0], [3, 1, 0], [-2, 5, 1]] @ triclinic().cell[:])
    cells |= {"reordered": triclinic()[[3, 0, 4, 2, 1]], "doubled": triclinic() * (1, 2, 1)}
    values = {}
    for name, atoms in cells.items():
        atoms.calc = DeltaKS(kpts=(4, 20 // len(atoms), 4))
        values[name] = 1e3 * np.array(
            [atoms.calc.get_property("band_gap", atoms), atoms.get_potential_energy() / len(atoms)]
        )
        if name != "plain":
            yield (
                name,
                dict(zip(["gap (meV)", "energy (meV/atom)"], values[name] - values["plain"], strict=True)),
            )


CHECKS = {
    f.__name__: f for f in (stock, differences, gpaw, converged, other_elements, edge_shift, invariance)
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checks", nargs="*", metavar=" ".join(CHECKS))
    path = RESULTS / "accuracy.json"
    for check in parser.parse_args().checks or CHECKS:
        for name, row in CHECKS[check]():
            results = json.loads(path.read_text(encoding="utf-8")) if path.exists() else {}
            results.setdefault(check, {})[name] = {key: round(float(value), 4) for key, value in row.items()}
            path.write_text(json.dumps(results, indent=1, ensure_ascii=False) + "\n", encoding="utf-8")
            print(check, name, results[check][name], flush=True)
