"""Refuses structures that would give a meaningless number."""

from typing import Any

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.geometry import minkowski_reduce
from ase.neighborlist import primitive_neighbor_list
from ase.units import Bohr

from deltaks.engine.lattice.vacuum import vacua
from deltaks.errors import InputError

MOST_ATOMS = 2000
OVERLAP = 0.55  # atoms closer than this share of their covalent radii overlap


def check_structure(atoms: Atoms) -> None:
    if not 0 < len(atoms) <= MOST_ATOMS:
        raise InputError(f"the structure has {len(atoms)} atoms, and must have from 1 to {MOST_ATOMS}")
    if not (np.isfinite(atoms.positions).all() and np.isfinite(atoms.cell[:]).all()):
        raise InputError("the structure has a position or lattice vector that is not a number")
    if atoms.cell.rank < 3 or atoms.cell.volume < 1e-6:
        raise InputError("the structure has no cell: three independent lattice vectors are needed")
    if not (atoms.pbc.all() or _is_a_slab(atoms)):
        raise InputError(
            "the structure is not periodic in all three directions: set pbc=True, "
            "or give a slab 7 Å of vacuum"
        )
    if (atoms.numbers == 0).any():
        raise InputError("the structure has a dummy atom (X)")
    check_occupancies(atoms)
    _check_distances(atoms)
    if {"C", "N"} <= (symbols := set(atoms.symbols)) and "H" not in symbols and symbols & {"Cl", "Br", "I"}:
        raise InputError("this halide has C and N but no H: add the organic cation's missing hydrogens")


def _is_a_slab(atoms: Atoms) -> bool:
    """Whether the one axis that is not periodic crosses a vacuum, so that repeating the cell does no harm."""
    found = vacua(atoms.cell[:] / Bohr, atoms.get_scaled_positions())
    return [vacuum.axis for vacuum in found] == np.flatnonzero(~atoms.pbc).tolist() and len(found) == 1


def _shares(site: dict[str, Any]) -> dict[str, float]:
    return {
        symbol: 1.0 if isinstance(share, str) else share for symbol, share in site.items()
    }  # CIF's ? and .


def partial_sites(atoms: Atoms) -> dict[int, dict[str, float]]:
    """The occupancies of each atom's site, where it is shared or not full."""
    kinds, sites = atoms.arrays.get("spacegroup_kinds", atoms.get_tags()), {}
    if listed := atoms.info.get("occupancy"):
        sites = {i: _shares(listed[str(kind)]) for i, kind in enumerate(kinds) if str(kind) in listed}
    elif "occupancy" in atoms.arrays:
        sites = {i: {atoms.symbols[i]: share} for i, share in enumerate(atoms.arrays["occupancy"])}
    return {i: site for i, site in sites.items() if _is_partial(site)}


def _is_partial(site: dict[str, float]) -> bool:
    return len(site) > 1 or any(abs(share - 1) > 1e-3 for share in site.values())


def check_occupancies(atoms: Atoms) -> None:
    # Some formats keep the table of occupancies and lose which atom each row belongs to.
    listed = map(_shares, atoms.info.get("occupancy", {}).values())
    for site in filter(_is_partial, [*listed, *partial_sites(atoms).values()]):
        shares = ", ".join(f"{symbol} {share}" for symbol, share in site.items())
        raise InputError(f"a site has partial occupancies ({shares}): `deltaks build` makes ordered cells")


def _check_distances(atoms: Atoms) -> None:
    radii, lattice = OVERLAP * covalent_radii[atoms.numbers], minkowski_reduce(atoms.cell[:])[0]
    if (shortest := np.linalg.norm(lattice, axis=1).min()) < 2 * radii.max():
        raise InputError(f"atoms overlap their own images: the cell is only {shortest:.2f} Å across")
    first, second, distance = primitive_neighbor_list("ijd", [True] * 3, lattice, atoms.positions, radii)
    if len(distance):
        i, j = first[distance.argmin()], second[distance.argmin()]
        raise InputError(
            f"atoms {i + 1} ({atoms.symbols[i]}) and {j + 1} ({atoms.symbols[j]}) overlap: "
            f"they are {distance.min():.2f} Å apart"
        )
