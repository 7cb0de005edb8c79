"""Between the engine's tiles and PySCF's matrices."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.problem import Problem


class Matrices:
    """PySCF's Bloch sums start from unwrapped atoms."""

    def __init__(self, problem: Problem, kpts: Any) -> None:
        self.system, crystal = problem.system, problem.crystal
        self.single = np.ndim(kpts) == 1
        self.kpoints = np.reshape(kpts, (-1, 3)) @ crystal.geometry.numpy()[0].T / (2 * np.pi)
        atom_of_function = crystal.slots // crystal.shells.size
        self.gauge = np.exp(2j * np.pi * self.kpoints @ crystal.wraps.T)[:, atom_of_function]

    def _phases(self) -> Tensor:
        return self.system.bloch.phases(self.kpoints)

    def of(self, tiles: Tensor) -> np.ndarray:
        matrices = self.system.bloch.matrices(self.system.bloch.group(tiles), self._phases()).cpu().numpy()
        matrices = self.gauge[:, :, None] * matrices * self.gauge[:, None].conj()
        return matrices[0] if self.single else matrices

    def tiles(self, channels: np.ndarray) -> Tensor:
        bloch, phases, found = self.system.bloch, self._phases(), []
        for dm in channels:
            matrices = self.gauge[:, :, None].conj() * dm * self.gauge[:, None] / len(self.kpoints)
            grouped = bloch.zeros(phases)
            bloch.accumulate(
                grouped,
                self.system.geometry.tensor(matrices if phases.shape[1] == 2 else matrices.real),
                phases,
            )
            found.append(bloch.ungroup(grouped))
        return torch.stack(found)

    def orbitals(self, calculation: Calculation) -> tuple[np.ndarray, np.ndarray]:
        """Energies (channel, k, band) and coefficients (channel, k, function, band)."""
        solver, hamiltonian = Eigensolver(self.system, self.kpoints), calculation.solution.hamiltonian
        energies = np.empty((len(hamiltonian), *self.gauge.shape))
        orbitals = np.empty((*energies.shape, solver.size), complex)
        for channel, own in enumerate(hamiltonian):
            for batch, _, levels, vectors in solver.states(own):
                energies[channel, batch] = calculation.scalar.shifted(levels.cpu().numpy(), channel)
                orbitals[channel, batch] = vectors.cpu().numpy()
        return energies, orbitals * self.gauge[:, :, None]
