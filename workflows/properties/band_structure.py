"""Bands along a path, with the edges of the whole zone and their effective masses."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.cell import Cell
from ase.dft.kpoints import BandPath, parse_path_string
from ase.units import Bohr, Hartree

from deltaks.bands import character
from deltaks.bands.spectrum import Spectrum
from deltaks.bands.unfolding import spectral_weights
from deltaks.calculators import DeltaKS
from deltaks.crystals.checks import check_structure
from deltaks.crystals.subcells import repeats_of, standard_path
from deltaks.errors import InputError
from deltaks.limits import MOST_KPOINTS
from deltaks.results import gaps, spin_summary
from deltaks.workflows.parameters import record, solved

WAVE_SHARE = 0.3  # of the density's cutoff; a state has under 1% of its norm in shorter waves
SPINS = "up", "down"


@dataclass(frozen=True, eq=False)
class Bands:
    """In eV, on the calculation's own scale. `zero` is the valence band's top, or a metal's Fermi level."""

    atoms: Atoms
    path: BandPath
    by_spin: np.ndarray  # (spin, k, band), with one spin for a closed shell or with spin-orbit coupling
    zero: float
    fermi_level: float
    summary: dict[str, Any]
    # If asked for, each as (spin, k, band): the share of each element and orbital, and the unfolded weight.
    projections: dict[str, np.ndarray] = field(default_factory=dict)
    weights: np.ndarray | None = None

    @property
    def energies(self) -> np.ndarray:
        """(k, band). With spin, the bands of the first are followed by those of the second."""
        return np.hstack(list(self.by_spin))

    def main_orbitals(self, count: int) -> list[str]:
        parts = {name: part for name, part in self.projections.items() if " " in name}
        return character.main_orbitals(parts, self.by_spin - self.zero, self.summary["band_gap"])[:count]

    def to_pymatgen(self) -> Any:
        """A `BandStructureSymmLine`."""
        from pymatgen.core import Lattice
        from pymatgen.electronic_structure.bandstructure import BandStructureSymmLine
        from pymatgen.electronic_structure.core import Spin
        from pymatgen.io.ase import AseAtomsAdaptor

        points, structure = self.path.kpts, AseAtomsAdaptor.get_structure(self.atoms)
        names = {name for part in parse_path_string(self.path.path) for name in part}
        labels: dict[str, Any] = {
            "\\Gamma" if name == "G" else name: self.path.special_points[name] for name in names
        }
        special = np.isclose(points[:, None], np.array(list(labels.values()))).all(2).any(1)
        # pymatgen ends a branch where two labelled points follow each other.
        inner = special & ~np.r_[True, special[:-1]] & ~np.r_[special[1:], True]
        rows, reciprocal = (
            np.repeat(np.arange(len(points)), 1 + inner),
            Lattice(self.path.cell.array).reciprocal_lattice,
        )
        energies = {spin: own[rows].T for spin, own in zip((Spin.up, Spin.down), self.by_spin, strict=False)}
        return BandStructureSymmLine(
            points[rows], energies, reciprocal, self.fermi_level, labels, structure=structure
        )

    def write(self, stem: Path) -> None:
        """A table, with energies from `zero`, and pymatgen's object."""
        columns = [self.path.get_linear_kpoint_axis()[0], self.path.kpts, self.energies - self.zero]
        spins, count = ("band",) if len(self.by_spin) == 1 else SPINS, self.by_spin.shape[2]
        names = ["distance", "k1", "k2", "k3", *(f"{spin}_{n + 1}" for spin in spins for n in range(count))]
        np.savetxt(f"{stem}.csv", np.column_stack(columns), "%.5f", ",", header=",".join(names), comments="")
        if parts := ({} if self.weights is None else {"weight": self.weights}) | self.projections:
            spin, k, band = np.indices(self.by_spin.shape)
            states = {
                "distance": columns[0][k],
                "spin": spin + 1,
                "band": band + 1,
                "energy": self.by_spin - self.zero,
            } | parts
            table = np.column_stack([own.ravel() for own in states.values()])
            np.savetxt(f"{stem}.states.csv", table, "%.6g", ",", header=",".join(states), comments="")
        Path(f"{stem}.pymatgen.json").write_text(self.to_pymatgen().to_json(), encoding="utf-8")


def edge_summary(calculator: DeltaKS) -> tuple[float, dict[str, Any]]:
    """The energy that figures take as zero, and the gaps and edges."""
    edges, level = calculator.calculation.spectrum.edges, calculator.get_fermi_level()
    summary: dict[str, Any] = gaps(calculator.calculation) | {"fermi_level": level, "vbm": None, "cbm": None}
    summary |= spin_summary(calculator.calculation)
    if edges:
        summary |= {"vbm": edges.valence.energy * Hartree, "cbm": edges.conduction.energy * Hartree}
    return summary["vbm"] if edges else level, summary | {"parameters": record(dict(calculator.parameters))}


def _path(cell: Cell, path: str | BandPath | None, points: int, unfolded: bool) -> BandPath:
    if isinstance(path, BandPath):
        return path
    if not 2 <= points <= MOST_KPOINTS:
        raise InputError(f"a path takes from 2 to {MOST_KPOINTS:,} points, not {points}")
    standard = standard_path(cell, points) if unfolded else cell.bandpath(npoints=points)
    if path is None:
        return standard
    path = "".join(path.upper().replace("GAMMA", "G").replace("Γ", "G").replace("|", ",").split())
    parts, known = parse_path_string(path.replace("-", "")), standard.special_points
    if any(len(part) < 2 or set(part) - set(known) for part in parts):
        raise InputError(f"each part of a path joins two or more of this cell's points: {', '.join(known)}")
    return standard.interpolate(",".join(map("".join, parts)), npoints=points)


def _projections(atoms: Atoms, spectrum: Spectrum, kpoints: np.ndarray) -> dict[str, np.ndarray]:
    own = spectrum.system.crystal.to_engine(kpoints)
    shares = np.array(
        [character.characters_at(solver, own, spectrum.count)[1] for solver in spectrum.solvers]
    )
    return character.by_element(atoms, shares) | character.by_orbital(atoms, shares)


def bands(
    atoms: Atoms,
    path: str | BandPath | None = None,
    points: int = 200,
    project: bool = False,
    unfold: Any = None,
    **parameters: Any,
) -> Bands:
    """Along `path`, such as "GXMGR", or the standard one of the cell. The parameters are the calculator's.

    With `unfold`, the path is that of a smaller cell: True for that of one octahedron, or the repeats of it.
    """
    check_structure(atoms)
    unfolded = unfold is not None and unfold is not False
    repeats = repeats_of(atoms, unfold) if unfolded else np.eye(3)
    cell = Cell(np.linalg.solve(repeats, atoms.cell[:]))
    route, calculator = _path(cell, path, points, unfolded), solved(atoms, parameters)
    spectrum, (zero, summary) = calculator.calculation.spectrum, edge_summary(calculator)
    filled = list(spectrum.filled)
    summary |= {
        "path": route.path,
        "filled_bands": filled if len(filled) > 1 else filled[0],
        "hole_mass": None,
        "electron_mass": None,
    }
    if spectrum.edges:
        for name, mass in zip(("hole_mass", "electron_mass"), spectrum.masses, strict=True):
            summary[name] = {"mean": mass.mean} | vars(mass)
    folded = route.kpts @ repeats.T
    weights: np.ndarray | None = None
    energies = spectrum.all_energies(folded, precise=False)[..., : spectrum.count] * Hartree
    if unfolded:
        summary["repeats"], cutoff = repeats.astype(int), calculator.calculation.meshes.cutoff * WAVE_SHARE
        weights = np.array(
            [
                spectral_weights(own, cell.array / Bohr, route.kpts, spectrum.count, cutoff)
                for own in spectrum.solvers
            ]
        )
    projections = _projections(atoms, spectrum, folded) if project else {}
    return Bands(atoms.copy(), route, energies, zero, summary["fermi_level"], summary, projections, weights)
