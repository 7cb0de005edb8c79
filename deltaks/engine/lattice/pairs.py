"""The atom pairs on which real-space operators and density matrices are stored, as tiles."""

import numpy as np
from torch import Tensor

from deltaks.engine.lattice.geometry import Geometry, Images, cells_within

LOOKUP_MARGIN = 30.0  # bohr past the list's radius within which a pair may still be looked up


class Pairs:
    """Pairs (first atom in the home cell, second atom in the cell `shift`), sorted, in both orders.

    Tiles are (pair + 1, slot, slot). The last one stands for every pair that is too far apart to be
    listed: it reads as zero, and what is added to it is thrown away.
    """

    def __init__(self, geometry: Geometry, radii: np.ndarray, reach: float) -> None:
        """Lists atoms whose spheres of `radii` come within `reach` of each other."""
        lattice, fractional = geometry.numpy()
        self.atoms, radius = len(fractional), 2 * radii.max() + reach
        images = Images.around(geometry, fractional, radius)
        separation = images.distance - radii[:, None] - radii[images.atom]
        first, image = np.nonzero(separation < reach)
        second, shift = images.atom[first, image], images.shift[first, image]

        extent = cells_within(lattice, radius + LOOKUP_MARGIN) + 1
        sides = 2 * extent + 1
        self._cells, self._strides = int(sides.prod()), np.array([sides[1] * sides[2], sides[2], 1])
        keys = self.row_key(first, np.zeros(3, int)) + self.column_key(second, shift)
        order = np.argsort(keys)
        self.first, self.second, self.shift = first[order], second[order], shift[order]
        self.overlapping = np.flatnonzero(separation[first, image][order] < 0)
        apart = (self.first != self.second) | self.shift.any(1)
        self.distinct, self.on_site = np.flatnonzero(apart), np.flatnonzero(~apart)
        self.key_count = (self.atoms + 1) * self._cells  # spans every column key, the negative ones too
        self.table = np.full(self.atoms**2 * self._cells, len(keys), np.int32)
        self.table[keys[order]] = np.arange(len(keys))
        self._reversed = geometry.tensor(
            np.append(self.find(self.second, self.first, -self.shift), len(self))
        )

    def __len__(self) -> int:
        return len(self.first)

    def row_key(self, atom: np.ndarray, shift: np.ndarray) -> np.ndarray:
        """`table[row_key(a) + column_key(b)]` is the pair of any two images a and b."""
        return atom * self.atoms * self._cells - shift @ self._strides + self._cells // 2

    def column_key(self, atom: np.ndarray | int, shift: np.ndarray) -> np.ndarray:
        return atom * self._cells + shift @ self._strides

    def find(self, first: np.ndarray, second: np.ndarray, shift: np.ndarray) -> np.ndarray:
        return self.table[self.row_key(first, np.zeros(3, int)) + self.column_key(second, shift)].astype(int)

    def vectors(self, geometry: Geometry, which: np.ndarray | slice = slice(None)) -> Tensor:
        first, second, shift = (geometry.tensor(a[which]) for a in (self.first, self.second, self.shift))
        return (geometry.fractional[second] - geometry.fractional[first] + shift) @ geometry.lattice

    def hermitian(self, tiles: Tensor) -> Tensor:
        """The Hermitian part of `tiles`, in double precision, with the last tile cleared."""
        tiles = (tiles + tiles.index_select(0, self._reversed).mT).double().div_(2)
        tiles[-1] = 0
        return tiles
