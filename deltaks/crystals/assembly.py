"""Puts ions on a prototype's sites."""

from collections.abc import Sequence

import numpy as np
from ase import Atoms
from scipy.spatial.transform import Rotation

from deltaks.crystals.ions import MOLECULES, SPACERS, molecule
from deltaks.crystals.magnetism import magnetised
from deltaks.crystals.sizes import sized
from deltaks.crystals.spacers import packed
from deltaks.engine.lattice.geometry import cells_within, integer_box

ORIENTATIONS, CONTACT = 60, 0.35  # those tried for a molecule; Å over which its repulsion falls by e


def furnished(template: Atoms, ions: Sequence[str], magnetic: str | None) -> tuple[Atoms, list[str]]:
    """The sites in Å and their ions, with the moments of any `magnetic` order, which may double both.

    A small cation stands in for each molecule.
    """
    sites = sized(template, ions)
    sites.symbols = ["Na" if ion in MOLECULES + SPACERS else ion for ion in ions]
    sites = magnetised(sites, magnetic) if magnetic else sites
    return sites, list(ions) * (len(sites) // len(ions))


def populated(sites: Atoms, ions: Sequence[str], rng: np.random.Generator, warm: bool = False) -> Atoms:
    """Atoms on the sites. Molecules take the roomiest of many orientations or, if `warm`, any that fits."""
    if not (spacer := np.isin(ions, SPACERS)).any():
        return _framework(sites, ions, rng, warm)
    slabs = _framework(sites[~spacer], [ion for ion in ions if ion not in SPACERS], rng, warm)
    return packed(slabs, sites[spacer], [ion for ion in ions if ion in SPACERS], rng, warm)


def _framework(sites: Atoms, ions: Sequence[str], rng: np.random.Generator, warm: bool) -> Atoms:
    simple = np.array([ion not in MOLECULES for ion in ions])
    symbols = [ion for ion in ions if ion not in MOLECULES]
    atoms = Atoms(symbols, sites.positions[simple], cell=sites.cell, pbc=True)
    if sites.has("initial_magmoms"):
        atoms.set_initial_magnetic_moments(sites.get_initial_magnetic_moments()[simple])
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


def assemble(template: Atoms, ions: Sequence[str], seed: int = 0, magnetic: str | None = None) -> Atoms:
    """An undisturbed crystal with one of the `ions` on each site."""
    return populated(*furnished(template, ions, magnetic), np.random.default_rng(seed))
