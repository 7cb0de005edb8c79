"""Collinear magnetic orders on a network of octahedra (Wollan and Koehler, Phys. Rev. 100, 545)."""

from itertools import product

import numpy as np
from ase import Atoms
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from deltaks.crystals.ions import ANION_CHARGES
from deltaks.crystals.neighbours import neighbours
from deltaks.crystals.oxidation import starting_moments
from deltaks.errors import InputError

# Whether neighbours are opposed across the unique axis, and along it.
ANTIPARALLEL = {"A": (False, True), "C": (True, False), "G": (True, True), "ferri": (True, True)}
ORDERS = "ferro", *ANTIPARALLEL
ALIASES = {"f": "ferro", "fm": "ferro", "ferromagnetic": "ferro", "ferrimagnetic": "ferri"}
LONGEST_BOND, WIDEST_GALLERY = 3.8, 25.0  # Å
PARALLEL, PERPENDICULAR = 0.8, 0.42  # the cosines beyond which two directions count as such
# By the number of lattice vectors that reverse the moments: compact vectors, from those, that do not.
DOUBLINGS = {1: [[2]], 2: [[1, -1], [1, 1]], 3: [[0, 1, 1], [1, 0, 1], [1, 1, 0]]}
Links = tuple[np.ndarray, np.ndarray, np.ndarray]  # two atoms, and the cell of the second


def order_named(name: str) -> str:
    known = ALIASES | {order.lower(): order for order in ORDERS}
    if (key := name.lower().removesuffix("-type")) not in known:
        raise InputError(f"unknown magnetic order '{name}': choose from {', '.join(ORDERS)}")
    return known[key]


def _octahedra(atoms: Atoms) -> tuple[np.ndarray, Links]:
    """The cations whose six nearest anions form an octahedron, and the pairs of them that share an anion."""
    anion = np.isin(atoms.symbols, list(ANION_CHARGES))
    first, second, image, vectors = neighbours(atoms, LONGEST_BOND)
    distances, bonds = np.linalg.norm(vectors, axis=1), []
    for cation in np.flatnonzero(~anion):
        own = np.flatnonzero((first == cation) & anion[second])
        own = own[np.argsort(distances[own])[:6]]
        directions = vectors[own] / distances[own, None]
        cosines = directions @ directions.T
        if (cosines < -PARALLEL).sum() == 6 and (np.abs(cosines) < PERPENDICULAR).sum() == 24:
            bonds += own.tolist()
    first, second, image = first[bonds], second[bonds], image[bonds]
    one, other = np.nonzero((second[:, None] == second) & ~np.eye(len(bonds), dtype=bool))
    return np.unique(first), (first[one], first[other], image[one] - image[other])


def _unique_axis(atoms: Atoms, directions: np.ndarray) -> np.ndarray:
    """The first of z, c, b and a that lies along or across every link: the long axis of Pnma."""
    lattice = atoms.cell[:] / atoms.cell.lengths()[:, None]
    for axis in np.array([0.0, 0, 1]), *lattice[::-1]:
        cosines = np.abs(directions @ axis)
        if ((cosines > PARALLEL) | (cosines < PERPENDICULAR)).all():
            return axis
    return directions[np.abs(directions[:, 2]).argmax()]


def _across_galleries(atoms: Atoms, centres: np.ndarray, tops: np.ndarray, axis: np.ndarray) -> Links:
    """From each of `tops` to the nearest octahedron above it, which is in the next slab."""
    first, second, image, vectors = neighbours(atoms[centres], WIDEST_GALLERY)
    first, second, distances = centres[first], centres[second], np.linalg.norm(vectors, axis=1)
    above = np.flatnonzero(np.isin(first, tops) & (vectors @ axis > PERPENDICULAR * distances))
    above = above[np.argsort(distances[above].round(6), kind="stable")]
    nearest = above[np.unique(first[above], return_index=True)[1]]
    return first[nearest], second[nearest], image[nearest]


def _signs(count: int, links: Links, opposed: np.ndarray) -> tuple[np.ndarray, np.ndarray] | None:
    """A sign for each atom that satisfies the links, and which lattice vectors, if any, must reverse them."""
    first, second, image = links
    for reversing in map(np.array, sorted(product((0, 1), repeat=3), key=sum)):
        # Each atom is two nodes, up and down. The links are frustrated if they join those two.
        partner = second + count * ((opposed + image @ reversing) % 2)
        ends = np.append(first, first + count), np.append(partner, (partner + count) % (2 * count))
        graph = coo_array((np.ones(len(ends[0])), ends), (2 * count,) * 2)
        up, down = connected_components(graph, directed=False)[1].reshape(2, count)
        if (up != down).all():
            return np.where(up < down, 1, -1), reversing
    return None


def _doubled(atoms: Atoms, reversing: np.ndarray) -> Atoms:
    axes, image = np.flatnonzero(reversing), atoms.copy()
    image.positions += atoms.cell[axes[0]]
    image.set_initial_magnetic_moments(0.0 - atoms.get_initial_magnetic_moments())
    both = atoms + image
    both.cell[axes] = DOUBLINGS[len(axes)] @ atoms.cell[axes]
    return both


def magnetised(atoms: Atoms, order: str) -> Atoms:
    """A copy with initial moments in that order. If the cell must be doubled, the atoms come twice over."""
    order, atoms = order_named(order), atoms.copy()
    if not (moments := starting_moments(atoms.get_chemical_symbols())).any():
        raise InputError(
            "a magnetic order needs an ion with unpaired d electrons, and this compound has none"
        )
    atoms.set_initial_magnetic_moments(moments)
    if order == "ferro":
        return atoms
    centres, links = _octahedra(atoms)
    if len(outside := np.setdiff1d(np.flatnonzero(moments), centres)):
        raise InputError(f"the order {order} is for octahedra, and {atoms.symbols[outside[0]]} is not in one")
    vectors = atoms.positions[links[1]] - atoms.positions[links[0]] + links[2] @ atoms.cell[:]
    directions = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
    cosines = directions @ (axis := _unique_axis(atoms, directions))
    opposed = np.where(np.abs(cosines) > PARALLEL, *ANTIPARALLEL[order][::-1])
    if order == "A" and len(tops := np.setdiff1d(centres, links[0][cosines > PARALLEL])):
        first, second, image = _across_galleries(atoms, centres, tops, axis)
        links = np.append(links[0], first), np.append(links[1], second), np.vstack([links[2], image])
        opposed = np.append(opposed, np.ones(len(first), bool))
    if (solution := _signs(len(atoms), links, opposed)) is None:
        raise InputError(f"the order {order} is frustrated on these octahedra")
    signs, reversing = solution
    moments *= signs if moments @ signs > -1e-9 else -signs
    atoms.set_initial_magnetic_moments(moments + 0.0)
    if order == "ferri" and (
        reversing.any() or set(atoms.numbers[moments > 0]) & set(atoms.numbers[moments < 0])
    ):
        raise InputError("the order ferri needs two magnetic elements in rock-salt order: choose A, C or G")
    if reversing.any():
        return _doubled(atoms, reversing)
    if moments.min() >= 0:
        raise InputError(
            f"the order {order} leaves all the moments of this compound parallel: choose another"
        )
    return atoms
