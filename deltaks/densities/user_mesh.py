"""Densities, potentials and orbitals on a mesh of the user's own cell, which the engine's may not be."""

from collections.abc import Sequence

import numpy as np
import torch
from scipy.fft import ifftn
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.densities.surfaces import electrostatic_potential
from deltaks.engine.bloch_sums import plane_wave_coefficients, waves_within
from deltaks.engine.grid.mesh import Waves, mesh_shape
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.terms.density import DensityFunctionals

DEGENERATE = 4e-5  # 1 meV


class UserMesh:
    """In atomic units. The first point is at the cell's origin."""

    def __init__(self, calculation: Calculation) -> None:
        self.calculation, self.crystal = calculation, calculation.crystal
        self.term = calculation.term(DensityFunctionals)
        self.to_user = np.rint(np.linalg.inv(self.crystal.reduction)).astype(int)
        self.shape = mesh_shape(self.to_user @ calculation.meshes.lattice, calculation.meshes.cutoff)

    def _synthesised(self, indices: np.ndarray, coefficients: np.ndarray) -> np.ndarray:
        """Σ coefficient · exp(iG·r), over those of the engine's waves (wave, 3) that this mesh holds."""
        indices = indices @ self.to_user.T
        held, box = (2 * np.abs(indices) < self.shape).all(1), np.zeros(self.shape, complex)
        box[*indices[held].T] = coefficients[held]
        return ifftn(box, norm="forward")

    def _real(self, coefficients: Tensor) -> np.ndarray:
        waves: Waves = self.term.waves
        indices, kept = torch.cartesian_prod(*waves.axes).long(), waves.weights.flatten() > 0
        weighted = (coefficients * waves.weights).flatten()
        return self._synthesised(indices[kept].cpu().numpy(), weighted[kept].cpu().numpy()).real

    def densities(self) -> np.ndarray:
        """Of the valence electrons of each of the two spins."""
        channels = [
            self._real(own) / 2 for own in torch.view_as_complex(self.calculation.solution.fields[self.term])
        ]
        return np.array([channels[0], channels[-1]])

    def electrostatic_potential(self) -> np.ndarray:
        return self._real(electrostatic_potential(self.calculation, self.calculation.vacuum))

    def effective_potential(self, spin: int) -> np.ndarray:
        potentials = self.term.potentials(self.calculation.solution.fields[self.term])
        return self._real(potentials[spin % len(potentials)] / self.crystal.geometry.volume)

    def orbitals(self, kpoint: np.ndarray, spin: int, bands: Sequence[int]) -> np.ndarray:
        """(band, *shape), each normalised in the cell, at a fractional k-point of the user's cell."""
        crystal, hamiltonian = self.crystal, self.calculation.solution.hamiltonian
        own, lattice = crystal.to_engine(kpoint), crystal.geometry.numpy()[0]
        states = next(Eigensolver(self.calculation.system, own).states(hamiltonian[spin % len(hamiltonian)]))
        indices, vectors = waves_within(lattice, own[0], self.calculation.meshes.cutoff)
        waves = np.hstack(
            list(plane_wave_coefficients(crystal, states[3][0].cpu().numpy()[:, bands], vectors))
        )
        phase = np.exp(2j * np.pi * np.tensordot(kpoint / self.shape, np.indices(self.shape), 1))
        return (
            np.array([self._synthesised(indices, row) for row in waves])
            * phase
            / np.sqrt(crystal.geometry.volume.item())
        )

    def edge_density(self, conduction: bool) -> np.ndarray:
        """|ψ|² at a band edge, averaged over the states that meet there. It has no spin-orbit coupling."""
        edges, spectrum = self.calculation.edges, self.calculation.scalar
        edge = edges.conduction if conduction else edges.valence
        levels = spectrum.energies(edge.kpoint[None], channel=edge.channel)[0]
        bands = np.flatnonzero(np.abs(levels - edge.energy) < DEGENERATE).tolist()
        return (np.abs(self.orbitals(edge.kpoint, edge.channel, bands)) ** 2).mean(0)
