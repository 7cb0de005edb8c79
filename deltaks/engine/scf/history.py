"""A guess at the density matrix from those of the last few structures."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.system import System

REMEMBERED = 7
SMALL_MOVE = 1.0  # bohr; up to here the last density matrix is a better guess than free atoms
NOISE, CURVATURE = 3e-4, 0.03  # an earlier structure at a distance d is trusted to NOISE + CURVATURE d²


@dataclass(frozen=True, eq=False)
class DensityHistory:
    """Density matrices on one system's pairs, the latest first, and their structures less its own."""

    system: System
    densities: Tensor
    offsets: np.ndarray

    @classmethod
    def empty(cls, system: System) -> DensityHistory:
        return cls(
            system,
            system.zeros(torch.float32).expand(0, system.crystal.state.spins, -1, -1, -1),
            np.zeros((0, 3 * len(system.crystal) + 9)),
        )

    def including(self, density: Tensor) -> DensityHistory:
        """With the system's own density matrix."""
        densities = torch.cat([density.float()[None], self.densities[: REMEMBERED - 1]])
        return DensityHistory(
            self.system, densities, np.pad(self.offsets[: REMEMBERED - 1], ((1, 0), (0, 0)))
        )

    def moved_to(self, system: System) -> DensityHistory:
        """Empty, unless `system` has the same atoms and starting moments, a short move away."""
        old, pairs = self.system, system.pairs
        if old.shells is not system.shells or not np.array_equal(old.crystal.kinds, system.crystal.kinds):
            return DensityHistory.empty(system)
        if old.crystal.state.moments != system.crystal.state.moments:
            return DensityHistory.empty(system)
        (lattice, fractional), (old_lattice, old_fractional) = system.geometry.numpy(), old.geometry.numpy()
        cells = np.rint(fractional - old_fractional).astype(int)
        moves = (fractional - old_fractional - cells) @ lattice
        if np.linalg.norm(moves, axis=1).max() > SMALL_MOVE:
            return DensityHistory.empty(system)
        same = old.pairs.find(
            pairs.first, pairs.second, pairs.shift + cells[pairs.second] - cells[pairs.first]
        )
        densities = self.densities.index_select(2, system.geometry.tensor(np.append(same, len(old.pairs))))
        return DensityHistory(system, densities, self.offsets - np.append(moves, (lattice - old_lattice) / 2))

    def guess(self) -> Tensor | None:
        """The combination whose structures add up most nearly to the system's."""
        if len(self.offsets) == 0:
            return None
        steps = self.offsets[1:] - self.offsets[0]
        gram = steps @ steps.T
        gram += np.diag((NOISE + CURVATURE * gram.diagonal() / len(self.system.crystal) ** 0.5) ** 2)
        shares = np.linalg.solve(gram, -steps @ self.offsets[0])
        weights = self.system.geometry.tensor(np.append(1 - shares.sum(), shares))
        return self.system.normalised(torch.tensordot(weights.float(), self.densities, 1).double())
