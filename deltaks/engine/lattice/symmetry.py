"""Space-group and time-reversal symmetry: fewer k-points, and the averages that make up for them."""

import warnings
from dataclasses import dataclass

import numpy as np
import spglib
import torch
from scipy.spatial import KDTree
from torch import Tensor

from deltaks.engine.basis.harmonics import rotation_matrix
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


class Symmetriser:
    """Averages tiles, forces and stress over some operations."""

    def __init__(
        self, operations: Operations, geometry: Geometry, pairs: Pairs, counts: tuple[int, ...]
    ) -> None:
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
        leaders, orbit = np.unique(images.min(0), return_inverse=True)
        self.orbits = geometry.tensor(images[:, leaders].ravel())
        self.places = geometry.tensor(images.argmin(0) * len(leaders) + orbit)
        self.matrices = torch.stack(
            [
                torch.block_diag(*[d for l, n in enumerate(counts) for d in [rotation_matrix(l, r)] * n])
                for r in torch.tensor(self.rotations)
            ]
        ).to(geometry.lattice)

    def tiles(self, tiles: Tensor) -> Tensor:
        if self.trivial:
            return tiles
        if tiles.ndim > 3:
            return torch.stack([self.tiles(channel) for channel in tiles])
        count, size = self.matrices.shape[:2]

        def turned(parts: Tensor, matrices: Tensor) -> Tensor:
            """Dᵀ · tileᵀ · D, as two tall products for each operation D."""
            half = (parts.reshape(count, -1, size) @ matrices).view(count, -1, size, size)
            return (half.mT.reshape(count, -1, size) @ matrices).view(count, -1, size, size)

        leaders = turned(tiles.index_select(0, self.orbits), self.matrices).mean(0)
        images = turned(leaders.expand(count, -1, -1, -1), self.matrices).flatten(0, 1)
        return torch.cat([images.index_select(0, self.places), tiles[-1:]])

    def forces(self, forces: np.ndarray) -> np.ndarray:
        return (forces[self.atoms] @ self.rotations).mean(0)

    def stress(self, stress: np.ndarray) -> np.ndarray:
        return (self.rotations.transpose(0, 2, 1) @ (stress + stress.T) @ self.rotations).mean(0) / 2
