"""All pairs of atoms within a distance. ASE's own list takes gigabytes for a long one in a large cell."""

from typing import TYPE_CHECKING

import numpy as np
from pymatgen.optimization.neighbors import find_points_in_spheres

if TYPE_CHECKING:
    from ase import Atoms


def neighbours(atoms: Atoms, cutoff: float) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Centre, neighbour, the neighbour's cell, and the vector to it, for all pairs within `cutoff` Å."""
    positions, cell = np.ascontiguousarray(atoms.positions), np.ascontiguousarray(atoms.cell.array)
    i, j, image, distance = find_points_in_spheres(positions, positions, cutoff, np.ones(3, np.int64), cell)
    apart = distance > 1e-6
    i, j, image = i[apart], j[apart], image[apart]
    return i, j, image.astype(int), positions[j] + image @ cell - positions[i]
