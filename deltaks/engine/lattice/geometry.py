"""A lattice with atoms in it, and the periodic images around a point."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from scipy.spatial import KDTree
from torch import Tensor


def integer_box(extent: np.ndarray) -> np.ndarray:
    """All integer vectors with |n_i| ≤ extent_i, in lexicographic order."""
    return np.indices((2 * extent + 1).tolist()).reshape(3, -1).T - extent


def cells_within(lattice: np.ndarray, radius: float) -> np.ndarray:
    """How many steps along each lattice vector a sphere spans."""
    return np.ceil(radius * np.linalg.norm(np.linalg.inv(lattice), axis=0)).astype(int)


@dataclass(frozen=True, eq=False)
class Geometry:
    """Forces and stress are derivatives with respect to these two tensors."""

    lattice: Tensor  # rows are the lattice vectors
    fractional: Tensor  # (atom, 3), in [0, 1]

    @property
    def volume(self) -> Tensor:
        a, b, c = self.lattice
        return (torch.linalg.cross(a, b) @ c).abs()

    @property
    def reciprocal(self) -> Tensor:
        return 2 * math.pi * self.lattice.inverse().T

    def numpy(self) -> tuple[np.ndarray, np.ndarray]:
        return self.lattice.detach().cpu().numpy(), self.fractional.detach().cpu().numpy()

    def tensor(self, values: np.ndarray) -> Tensor:
        """`values` on this geometry's device."""
        return torch.as_tensor(values, device=self.lattice.device)

    def differentiable(self) -> Geometry:
        return Geometry(self.lattice.clone().requires_grad_(), self.fractional.clone().requires_grad_())


@dataclass(frozen=True, eq=False)
class Images:
    """For each of some centres, the same number of nearest atom images, nearest first."""

    atom: np.ndarray  # (centre, image)
    shift: np.ndarray  # (centre, image, 3): the cell that the image is in
    vector: np.ndarray  # (centre, image, 3): from the centre to the image

    @classmethod
    def around(cls, geometry: Geometry, centres: np.ndarray, radius: float) -> Images:
        """Enough images to hold all within `radius` of each centre (fractional, inside the cell)."""
        lattice, fractional = geometry.numpy()
        shifts = integer_box(cells_within(lattice, radius))
        points = ((fractional + shifts[:, None]) @ lattice).reshape(-1, 3)
        tree, centres = KDTree(points, balanced_tree=False), centres @ lattice
        count = max(1, tree.query_ball_point(centres, radius, return_length=True).max())
        found = tree.query(centres, count)[1].reshape(len(centres), count)
        cell, atom = np.divmod(found, len(fractional))
        return cls(atom, shifts[cell], points[found] - centres[:, None])

    @property
    def distance(self) -> np.ndarray:
        return np.linalg.norm(self.vector, axis=-1)
