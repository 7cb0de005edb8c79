"""Puts ions on a prototype's sites."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from ase.neighborlist import neighbor_list
from scipy.spatial.transform import Rotation

from deltaks.crystals.ions import MOLECULES, molecule, radius
from deltaks.crystals.prototypes import SECOND_B, A, B, X
from deltaks.engine.lattice.geometry import cells_within, integer_box

BONDED = 1.2  # in a prototype, sites closer than this are bonded
PACKING = (
    0.77  # where the A ions and halides set a cell's size, its unit of length is this share of their bond
)
SWELLING = {"MA": 1.007, "FA": 1.02}  # of a cell whose size the octahedra set
ORIENTATIONS, CONTACT = 60, 0.35  # those tried for a molecule; Å over which its repulsion falls by e


def sized(template: Atoms, ions: Sequence[str]) -> Atoms:
    """The sites in Å, each halide moved so that its bonds suit the `ions`, which are one for each site."""
    tags, charges = template.get_tags(), np.rint(template.get_initial_charges()).astype(int)
    radii = np.array([radius(ion, charge) for ion, charge in zip(ions, charges, strict=True)])
    metal = np.isin(tags, (B, SECOND_B))
    halide, sites = radii[tags == X].mean(), template.copy()
    unit = radii[metal if metal.any() else tags == A].mean() + halide
    if metal.any() and (tags == A).any():
        unit *= np.mean([SWELLING.get(ion, 1) for ion, tag in zip(ions, tags, strict=True) if tag == A])
        if (tags == A).sum() >= 2 * metal.sum():  # the octahedra do not touch
            unit = (unit + PACKING * (radii[tags == A].mean() + halide)) / 2
    sites.set_cell(sites.cell * unit, scale_atoms=True)
    first, second, vectors = neighbor_list("ijD", template, BONDED)
    bonds = (tags[first] == X) & metal[second]
    first, stretch = first[bonds], (radii[first] + radii[second])[bonds] - unit
    moves = np.zeros((len(sites), 3))
    np.add.at(moves, first, -stretch[:, None] * vectors[bonds])
    sites.positions += moves / np.bincount(first, minlength=len(sites)).clip(min=1)[:, None]
    return sites


def populated(sites: Atoms, ions: Sequence[str], rng: np.random.Generator, warm: bool = False) -> Atoms:
    """Atoms on the sites. Molecules take the roomiest of many orientations or, if `warm`, any that fits."""
    simple = np.array([ion not in MOLECULES for ion in ions])
    symbols = [ion for ion in ions if ion not in MOLECULES]
    atoms = Atoms(symbols, sites.positions[simple], cell=sites.cell, pbc=True)
    shifts = integer_box(cells_within(sites.cell[:], 6.0) + 1) @ sites.cell[:]
    for site in np.flatnonzero(~simple).tolist():
        ion = molecule(ions[site], rng if warm else None)
        turned = ion.positions @ Rotation.random(ORIENTATIONS, rng=rng).as_matrix()
        around = (atoms.positions - sites.positions[site] + shifts[:, None]).reshape(-1, 3)
        around = around[np.linalg.norm(around, axis=1) < 6.0]
        crowding = np.exp(-np.linalg.norm(turned[:, :, None] - around, axis=3) / CONTACT).sum((1, 2))
        rank = rng.integers(ORIENTATIONS * 2 // 3) if warm else 0
        ion.positions = turned[np.argsort(crowding)[rank]] + sites.positions[site]
        atoms += ion
    return atoms


def assemble(template: Atoms, ions: Sequence[str], seed: int = 0) -> Atoms:
    """An undisturbed crystal with one of the `ions` on each site."""
    return populated(sized(template, ions), ions, np.random.default_rng(seed))
