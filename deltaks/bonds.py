"""The kinds of bond in a structure. A model's domain cannot tell a new kind from one that it knows."""

from collections.abc import Iterable, Sequence

import numpy as np
from ase.data import covalent_radii
from ase.symbols import symbols2numbers
from ase.units import Bohr

from deltaks.engine.lattice.geometry import Geometry, Images
from deltaks.errors import InputError
from deltaks.model.description import Description

HALOGENS = {"F", "Cl", "Br", "I"}
ANIONS = HALOGENS | {"O", "S", "Se"}
ORGANIC = {"H", "C", "N"}
STRETCH = 1.1  # of the covalent radii
LARGEST_METAL = 1.35  # Å; with a metal's own covalent radius, neighbouring cations would count as bonded

Bond = frozenset[str]


def bond_name(bond: Iterable[str]) -> str:
    ends = sorted(bond)
    return f"{ends[0]}-{ends[-1]}"


def bonds_of(geometry: Geometry, symbols: Sequence[str]) -> dict[Bond, tuple[int, int, float]]:
    """For each kind, the atoms of its shortest bond and their distance in Å.

    Bonds between a metal and an anion are left out, since a model carries over from one such pair to another.
    """
    radii = covalent_radii[symbols2numbers(symbols)]
    radii = STRETCH * np.where(np.isin(symbols, list(ANIONS)), radii, radii.clip(max=LARGEST_METAL))
    images = Images.around(geometry, geometry.numpy()[1], 2 * radii.max() / Bohr)
    others, lengths = images.atom[:, 1:], images.distance[:, 1:] * Bohr
    found: dict[Bond, tuple[int, int, float]] = {}
    bonded = np.argwhere(lengths < radii[:, None] + radii[others]).tolist()
    for atom, image in sorted(bonded, key=lambda place: lengths[*place]):
        other = int(others[atom, image])
        bond = frozenset((symbols[atom], symbols[other]))
        if not (bond & ANIONS and bond - ANIONS - ORGANIC):
            found.setdefault(bond, (atom, other, float(lengths[atom, image])))
    return found


def _advice(bond: Bond) -> str:
    train = "use method hse06, or add such structures to the model with `deltaks train --start`"
    if bond <= HALOGENS:
        return f"if they are two sites of one halide, keep one; for a polyhalide or a halogen, {train}"
    if bond <= ORGANIC and "H" not in bond:
        return f"it does not know this organic cation, so {train}"
    if "H" in bond:
        return f"check where the hydrogens are; if they are right, {train}"
    if not bond & (ORGANIC | ANIONS):
        return "if they are two sites of one cation, keep one; for bonded metals, use method pbe or hse06"
    return f"check the molecule's orientation; if it is right, {train}"


def check_bonds(description: Description, geometry: Geometry, symbols: Sequence[str]) -> None:
    """Refuses a kind of bond that none of the model's labels had."""
    training = description.training
    for bond, (first, second, length) in bonds_of(geometry, symbols).items():
        if "bonds" in training:
            known = bond_name(bond) in training["bonds"]
        else:  # before format 3, a model recorded at most whether it had seen bonded halogens
            known = not bond <= HALOGENS or training.get("halogen_bonds") is not False
        if not known:
            raise InputError(
                f"the model was trained on no {bond_name(bond)} bond, and atoms {first + 1} and {second + 1} "
                f"are {length:.2f} Å apart: {_advice(bond)}"
            )
