"""Whether a crystal structure is a perovskite: a three-dimensional net of corner-sharing octahedra."""

from itertools import combinations
from typing import TYPE_CHECKING

import numpy as np

from deltaks.crystals.neighbours import neighbours
from deltaks.screening.chemistry.ions import ANIONS

if TYPE_CHECKING:
    from ase import Atoms

_REACH = 4.4  # Å, beyond the longest bond in an octahedron, Cs-I
_COVALENT = 1.8  # Å: a shorter bond outside the octahedra makes a carbonate, borate or the like


def octahedral_species(atoms: Atoms, anions: set[str]) -> frozenset[str]:
    """The elements on the B site, or none if the structure is not a corner-sharing perovskite."""
    symbols = np.array(atoms.get_chemical_symbols())
    is_anion = np.isin(symbols, list(anions & ANIONS.keys()))
    i, j, image, vector = neighbours(atoms, _REACH)
    distance = np.linalg.norm(vector, axis=1)
    bonds = np.flatnonzero(~is_anion[i] & is_anion[j])
    bonds = bonds[np.lexsort((distance[bonds], i[bonds]))]
    centres, starts, counts = np.unique(i[bonds], return_index=True, return_counts=True)
    centres, shells = centres[counts >= 6], bonds[starts[counts >= 6, None] + np.arange(6)]
    direction = vector[shells] / distance[shells, None]
    cosine = np.einsum("nik,njk->nij", direction, direction)
    # Each corner has one opposite it, and none closer than the 60° of a cuboctahedral cage.
    regular = ((cosine < -0.8).sum(axis=2) == 1).all(axis=1) & ((cosine > 0.45).sum(axis=2) == 1).all(axis=1)
    candidates = sorted(set(symbols[centres[regular]]) - {"H"})
    covalent = set(symbols[i[bonds[distance[bonds] < _COVALENT]]]) - {"H"}
    nets = []
    for size in range(1, min(len(candidates), 6) + 1):
        for subset in combinations(candidates, size):
            if not covalent <= set(subset):
                continue
            chosen = shells[regular & np.isin(symbols[centres], subset)].ravel()
            if len(chosen) == 2 * is_anion.sum() and _shares_corners(i[chosen], j[chosen], image[chosen]):
                nets.append((distance[chosen].mean(), frozenset(map(str, subset))))
    # In LiNbO3 both cations form such a net; the tighter one is B.
    return min(nets, key=lambda net: net[0])[1] if nets else frozenset()


def _shares_corners(centre: np.ndarray, corner: np.ndarray, image: np.ndarray) -> bool:
    """Every anion joins two octahedra, and no two octahedra are joined twice."""
    if (np.unique(corner, return_counts=True)[1] != 2).any():
        return False
    first, second = np.argsort(corner, kind="stable").reshape(-1, 2).T
    shift = image[first] - image[second]
    forward = np.column_stack([centre[first], centre[second], shift])
    backward = np.column_stack([centre[second], centre[first], -shift])
    return len(np.unique(np.vstack([forward, backward]), axis=0)) == len(centre)
