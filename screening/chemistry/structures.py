"""Structure files as candidates."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.data import covalent_radii

from deltaks.crystals.checks import partial_sites
from deltaks.crystals.neighbours import neighbours
from deltaks.errors import InputError
from deltaks.io.asymmetric_unit import MOST_ATOMS
from deltaks.screening.chemistry.connectivity import octahedral_species
from deltaks.screening.chemistry.notation import Amounts, gather_organics
from deltaks.screening.chemistry.sites import Sites, assign
from deltaks.screening.species import INDEX

# The median, over the atoms, of the shortest bond over its covalent radii: about 1 in any crystal.
CRUSHED, STRETCHED = 0.7, 1.5


def composition(atoms: Atoms) -> Amounts | InputError:
    """What the cell holds, shared sites included, or why it cannot be screened."""
    if not atoms.pbc.all() or atoms.cell.rank < 3:
        return InputError("the structure has no periodic cell")
    if not 0 < len(atoms) <= MOST_ATOMS:
        return InputError(f"a structure may have 1 to {MOST_ATOMS} atoms")
    if not (np.isfinite(atoms.positions).all() and np.isfinite(atoms.cell[:]).all()):
        return InputError("the structure has a position or lattice vector that is not a number")
    partial = partial_sites(atoms)
    if cause := _implausible(atoms[[index not in partial for index in range(len(atoms))]], atoms):
        return InputError(cause)
    amounts: Counter = Counter()
    for index, symbol in enumerate(atoms.get_chemical_symbols()):
        amounts.update(partial.get(index, {symbol: 1}))
    if {"C", "N"} <= amounts.keys() and "H" not in amounts:
        return InputError("the structure has C and N but no H: the organic cation's hydrogens are missing")
    if unknown := sorted(amounts.keys() - INDEX.keys()):
        return InputError(f"nothing is known of the element {unknown[0]}")
    try:
        return gather_organics({symbol: float(n) for symbol, n in amounts.items() if n > 0})
    except InputError as error:
        return error


def _implausible(full: Atoms, atoms: Atoms) -> str:
    """Why no crystal has these distances, or "". `full` lacks the split sites, whose parts are close."""
    too_far = "its atoms are too far apart to be bonded: are its lengths in bohr, and not in Å?"
    if atoms.get_volume() > 1000 * len(atoms):
        return too_far
    heights = 1 / np.linalg.norm(atoms.cell.minkowski_reduce()[0].reciprocal(), axis=1)
    if atoms.get_volume() < 2 * len(full) or heights.min() < 1:
        return "atoms of the structure overlap"
    if len(full) and len(neighbours(full, 0.5)[0]):
        return "atoms of the structure overlap"
    first, second, _, vectors = neighbours(atoms, 5.0)
    radii, shortest = covalent_radii[atoms.numbers], np.full(len(atoms), 9.0)
    unlike = atoms.numbers[first] != atoms.numbers[second]
    stretch = np.linalg.norm(vectors, axis=1) / (radii[first] + radii[second])
    np.minimum.at(shortest, first[unlike], stretch[unlike])
    if np.median(shortest) < CRUSHED and len(full) == len(atoms):
        return "its bonds are far too short: are its lengths in Å?"
    return too_far if np.median(shortest) > STRETCHED and len(set(atoms.numbers)) > 1 else ""


def is_disordered(atoms: Atoms) -> bool:
    return bool(partial_sites(atoms))


def structure_sites(structures: Sequence[Atoms | InputError]) -> tuple[list[str], Sites, np.ndarray]:
    """Formulas, sites, and whether each structure is a net of corner-sharing octahedra."""
    sites = assign([s if isinstance(s, InputError) else composition(s) for s in structures])
    formulas, perovskite = [""] * len(sites), np.zeros(len(sites), dtype=bool)
    for row, atoms in enumerate(structures):
        if isinstance(atoms, InputError):
            continue
        if not sites.valid[row]:
            formulas[row] = atoms.get_chemical_formula("metal")
            continue
        ions = sites.describe(row)
        double = len(ions["B"]) == 2 and all(abs(n - 0.5) < 1e-6 for n, _ in ions["B"].values())
        parts = [
            (s, n * (1 + double)) for site in ions.values() for s, (n, _) in site.items() if s != "vacancy"
        ]
        formulas[row] = "".join(
            ("(NH4)" if s == "NH4" else s) + ("" if abs(n - 1) < 1e-6 else f"{n:.4g}") for s, n in parts
        )
        perovskite[row] = bool(octahedral_species(atoms, set(ions["X"])))
    return formulas, sites, perovskite
