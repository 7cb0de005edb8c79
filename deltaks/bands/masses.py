"""Effective masses, from the curvature of the bands at an edge: (1/m)_ij = ∂²ε/∂k_i ∂k_j."""

from dataclasses import dataclass

import numpy as np

from deltaks.bands.edges import EdgeBands

STEP = 0.003  # 1/bohr
DEGENERATE = 4e-5  # 1 meV
AXES = np.eye(3)
DIRECTIONS = np.vstack([AXES, (AXES + np.roll(AXES, 1, 0)) / np.sqrt(2)])


@dataclass(frozen=True, eq=False)
class Mass:
    """In electron masses. The curvature is averaged over bands that meet at the edge, and Kramers pairs."""

    principal: np.ndarray  # lightest first
    axes: np.ndarray  # Cartesian unit vectors, as rows
    bands: int  # how many were averaged

    @property
    def mean(self) -> float:
        """The harmonic mean, which sets the conductivity."""
        return float(3 / (1 / self.principal).sum())


def effective_mass(bands: EdgeBands, kpoint: np.ndarray, hole: bool) -> Mass:
    steps = STEP * DIRECTIONS @ bands.lattice.T / (2 * np.pi)
    levels = bands.energies(kpoint + np.vstack([np.zeros(3), steps, -steps])).cpu().numpy()
    # Counted from the gap outwards.
    levels = -np.flip(levels[:, : bands.filled], 1) if hole else levels[:, bands.filled :]
    count = np.count_nonzero(levels[0] < levels[0, 0] + DEGENERATE)
    count += -count % bands.spins
    mean = levels[:, :count].mean(1)
    curvatures = (mean[1:7] + mean[7:] - 2 * mean[0]) / STEP**2
    products = (DIRECTIONS[:, :, None] * DIRECTIONS[:, None]).reshape(6, 9)
    inverse, axes = np.linalg.eigh((np.linalg.pinv(products) @ curvatures).reshape(3, 3))
    return Mass(1 / inverse[::-1], axes.T[::-1], int(count))
