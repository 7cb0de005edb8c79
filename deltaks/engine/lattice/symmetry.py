"""Space-group and time-reversal symmetry: fewer k-points, and the averages that make up for them."""

import warnings
from dataclasses import dataclass
from itertools import product

import numpy as np
import spglib
import torch
from scipy.spatial import KDTree
from torch import Tensor

from deltaks.engine.basis.harmonics import rotation_matrix
from deltaks.engine.crystal import Crystal
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.pairs import Pairs

TOLERANCE = 1e-5  # bohr; tight, so that a finite-difference step is never averaged away


def match(points: np.ndarray, targets: np.ndarray, tolerance: float = 1e-6) -> np.ndarray:
    """The index in `points` of each target, modulo 1, or len(points) where there is none."""
    tree = KDTree(points % 1 % 1, boxsize=1)  # a tiny negative number wraps to 1.0 the first time
    return tree.query(targets % 1 % 1, distance_upper_bound=tolerance)[1]


@dataclass(frozen=True, eq=False)
class Operations:
    """x → rotation · x + translation on fractional coordinates, one for each distinct rotation."""

    rotations: np.ndarray
    translations: np.ndarray

    @classmethod
    def identity(cls) -> Operations:
        return cls(np.eye(3, dtype=int)[None], np.zeros((1, 3)))

    @classmethod
    def of(cls, geometry: Geometry, kinds: np.ndarray) -> Operations:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", DeprecationWarning)  # spglib announces its next error style
            found = spglib.get_symmetry((*geometry.numpy(), kinds), symprec=TOLERANCE)  # type: ignore[arg-type]
        if found is None:
            return cls.identity()
        rotations, first = np.unique(found["rotations"], axis=0, return_index=True)
        return cls(rotations, found["translations"][first])

    def reduce(self, kpoints: np.ndarray) -> tuple[Operations, np.ndarray, np.ndarray]:
        """The operations that map `kpoints` onto themselves, the irreducible points, and each one's own."""
        count = len(kpoints)
        kept, own = np.zeros(len(self.rotations), bool), np.full(count, count)
        for some in np.array_split(np.arange(len(kept)), min(len(kept), 1 + count // 2000)):
            turned = kpoints @ self.rotations[some]
            forward, backward = match(kpoints, np.stack([turned, -turned]))
            kept[some] = (forward < count).all(1)
            own = np.minimum(own, np.minimum(forward, backward)[kept[some]].min(0, initial=count))
        irreducible, own = np.unique(own, return_inverse=True)
        return Operations(self.rotations[kept], self.translations[kept]), irreducible, own


@dataclass(frozen=True, eq=False)
class Orbits:
    """The pairs between two layouts of slots, as the images of a few leaders under each operation."""

    images: Tensor  # (operation × leader): pairs
    pairs: Tensor
    places: Tensor  # where each of those is among the images
    elements: Tensor  # of a tile, that the two layouts use
    left: Tensor  # (operation, slot, slot)
    right: Tensor

    def average(self, tiles: Tensor, result: Tensor) -> None:
        """Both are (pair, element)."""
        count, rows, columns = len(self.left), self.left.shape[1], self.right.shape[1]
        whole = len(self.elements) == tiles.shape[1]
        parts = tiles.index_select(0, self.images) if whole else tiles[self.images[:, None], self.elements]
        half = (parts.view(count, -1, columns) @ self.right).view(count, -1, rows, columns)
        leaders = half.permute(1, 3, 0, 2).reshape(-1, count * rows) @ self.left.flatten(0, 1) / count
        half = (leaders @ self.left).view(count, -1, columns, rows)
        images = (half.mT.reshape(count, -1, columns) @ self.right).view(-1, rows * columns)
        result[(self.pairs,) if whole else (self.pairs[:, None], self.elements)] = images[self.places]


class Symmetriser:
    """Averages tiles, forces and stress over some operations."""

    def __init__(self, operations: Operations, crystal: Crystal, pairs: Pairs) -> None:
        geometry, counts = crystal.geometry, crystal.shells.counts
        self.operations, self.trivial = operations, len(operations.rotations) == 1
        lattice, fractional = geometry.numpy()
        self.rotations = lattice.T @ operations.rotations @ np.linalg.inv(lattice.T)
        turn = operations.rotations.transpose(0, 2, 1)
        moved = fractional @ turn + operations.translations[:, None]
        self.atoms = match(fractional, moved, 1e-3)
        if self.trivial:
            return
        cells = np.rint(moved - fractional[self.atoms]).astype(int)
        shift = pairs.shift @ turn + cells[:, pairs.second] - cells[:, pairs.first]
        images = pairs.find(self.atoms[:, pairs.first], self.atoms[:, pairs.second], shift)
        self.matrices = torch.stack(
            [
                torch.block_diag(*[d for l, n in enumerate(counts) for d in [rotation_matrix(l, r)] * n])
                for r in torch.tensor(self.rotations)
            ]
        ).to(geometry.lattice)
        (slots, layout), tensor, self.orbits = crystal.layouts, geometry.tensor, []
        for (i, a), (j, b) in product(enumerate(slots), repeat=2):
            if len(own := np.flatnonzero((layout[pairs.first] == i) & (layout[pairs.second] == j))):
                leaders, orbit = np.unique(images[:, own].min(0), return_inverse=True)
                places = images[:, own].argmin(0) * len(leaders) + orbit
                indices = (
                    images[:, leaders].ravel(),
                    own,
                    places,
                    (a[:, None] * crystal.shells.size + b).ravel(),
                )
                turns = (self.matrices[:, tensor(used)][:, :, tensor(used)] for used in (a, b))
                self.orbits.append(Orbits(*map(tensor, indices), *turns))

    def tiles(self, tiles: Tensor) -> Tensor:
        """With or without an axis of spin channels."""
        if self.trivial:
            return tiles
        result, shape = tiles.new_zeros(tiles.shape), (-1, tiles.shape[-3], tiles.shape[-1] ** 2)
        for (given, averaged), orbits in product(
            zip(tiles.reshape(shape), result.view(shape), strict=True), self.orbits
        ):
            orbits.average(given, averaged)
        return result

    def forces(self, forces: np.ndarray) -> np.ndarray:
        return (forces[self.atoms] @ self.rotations).mean(0)

    def stress(self, stress: np.ndarray) -> np.ndarray:
        return (self.rotations.transpose(0, 2, 1) @ (stress + stress.T) @ self.rotations).mean(0) / 2
