"""The smaller cell that a supercell repeats, to within its tilts and alloying."""

import re
import warnings
from typing import Any

import numpy as np
import spglib
from ase import Atoms
from ase.cell import Cell
from ase.dft.kpoints import BandPath
from ase.neighborlist import neighbor_list

from deltaks.crystals.oxidation import ANIONS
from deltaks.errors import InputError

LONGEST_BOND = 4.5  # Å
SAME_SITE = 1.1  # metals share a site if their six nearest anions are within this factor of the closest six
DISPLACEMENT = 0.7  # Å by which such a metal may be off its place in the smaller cell
NEARLY_CUBIC = 0.15  # the most that the metric differs from a cube's


def _octahedral_sites(atoms: Atoms) -> np.ndarray:
    symbols = np.array(atoms.get_chemical_symbols())
    anions = np.isin(symbols, list(ANIONS - {"N"}))
    metals, (first, second, length) = (
        ~anions & ~np.isin(symbols, ["H", "C", "N"]),
        neighbor_list("ijd", atoms, LONGEST_BOND),
    )
    nearest = np.array(
        [
            np.sort([*length[(first == atom) & anions[second]], *[LONGEST_BOND] * 6])[:6].mean()
            for atom in range(len(atoms))
        ]
    )
    bonds = {symbol: nearest[symbols == symbol].mean() for symbol in set(symbols[metals])}
    sites = [symbol for symbol, bond in bonds.items() if bond < SAME_SITE * min(bonds.values())]
    return np.isin(symbols, sites) if sites else np.ones(len(atoms), bool)


def _from_octahedra(atoms: Atoms) -> np.ndarray:
    places = atoms.get_scaled_positions()[_octahedral_sites(atoms)]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # spglib announces its next error style
        found = spglib.standardize_cell((atoms.cell[:], places, [1] * len(places)), True, True, DISPLACEMENT)  # type: ignore[arg-type]
    if found is None or len(found[1]) == len(places):
        raise InputError(
            "no smaller cell was found to unfold to: give the supercell's repeats, such as 2 2 2"
        )
    return np.rint(atoms.cell[:] @ np.linalg.inv(Cell(found[0]).minkowski_reduce()[0]))


def repeats_of(atoms: Atoms, unfold: Any) -> np.ndarray:
    """The matrix from the smaller cell to the `atoms`'. True or "auto" finds the cell of one octahedron."""
    if unfold is True or str(unfold).strip().lower() == "auto":
        return _from_octahedra(atoms)
    try:
        numbers = np.array(
            re.split(r"[\s,;xX×]+", unfold.strip()) if isinstance(unfold, str) else unfold, float
        )
        matrix = np.diag(numbers) if numbers.shape == (3,) else numbers.reshape(3, 3)
        if (matrix == matrix.round()).all() and 0.5 < abs(np.linalg.det(matrix)) < len(atoms) + 0.5:
            return matrix
    except TypeError, ValueError:
        pass
    raise InputError(
        f"unfold must be auto, or the supercell's repeats as 3 or 9 whole numbers, not {unfold!r}"
    )


def standard_path(cell: Cell, points: int) -> BandPath:
    """A strained cube keeps the cube's names for its points."""
    metric = cell.array @ cell.array.T
    if np.abs(metric / metric.diagonal().mean() - np.eye(3)).max() > NEARLY_CUBIC:
        return cell.bandpath(npoints=points)
    cubic = Cell.new([1, 1, 1]).bandpath(npoints=points)
    return BandPath(cell, cubic.kpts, cubic.special_points, cubic.path)
