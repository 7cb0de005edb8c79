"""Bands with spin-orbit coupling, by second variation in the lowest bands of a scalar Hamiltonian.

The bands above those enter to second order (Löwdin, J. Chem. Phys. 19, 1396 (1951)).
"""

from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from deltaks.bands.edges import EdgeBands
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.engine.system import System

NEAREST = 0.1  # the smallest energy denominator; only the highest kept bands meet it


class SpinorBands(EdgeBands):
    spins = 2
    precise = False  # good to 0.1 meV, which is finer than the second variation itself

    def __init__(self, system: System, hamiltonian: Tensor, coupling: Tensor, kept: int) -> None:
        """`coupling` holds the tiles of W. The lowest `kept` scalar bands give twice as many spinors.

        The `hamiltonian` has its spin channels, whose moments then lie along z.
        """
        super().__init__(system, hamiltonian, int(system.crystal.electrons))
        self.coupling, self.kept = coupling, kept

    def _coupling(self, operators: list[Tensor], orbitals: list[Tensor]) -> Tensor:
        """(i/2) σ·W between all the scalar states and the kept ones, as (k, band × spin, band × spin)."""

        @cache
        def part(axis: int, left: int, right: int) -> Tensor:
            return orbitals[left].mH @ (operators[axis] @ orbitals[right][..., : self.kept])

        u, d = 0, len(orbitals) - 1
        up = torch.stack([part(2, u, u), part(0, u, d) - 1j * part(1, u, d)], -1)
        down = torch.stack([part(0, d, u) + 1j * part(1, d, u), -part(2, d, d)], -1)
        return 0.5j * torch.stack([up, down], -3).flatten(3).flatten(1, 2)

    def _reduced(self, kpoints: np.ndarray, precise: bool) -> Iterator[tuple[np.ndarray, list[Tensor]]]:
        """The scalar solution, the spinors' Hamiltonian, and how much of each higher band they take in."""
        bloch, low, solver = self.system.bloch, 2 * self.kept, Eigensolver(self.system, kpoints)
        hamiltonian = self.hamiltonian if precise else self.hamiltonian.float()
        grouped = [bloch.group(tiles).to(hamiltonian.dtype) for tiles in self.coupling]
        for channels in zip(*map(solver.states, hamiltonian), strict=True):
            (batch, phases, up, _), down = channels[0], channels[-1][2]
            own = [states[3] for states in channels]
            coupling = self._coupling([bloch.matrices(w, phases) for w in grouped], own)
            levels, orbitals, above = (
                torch.stack([up, down], 2).flatten(1),
                torch.stack(own, 1),
                coupling[:, low:],
            )
            admixture = above / (levels[:, None, :low] - levels[:, low:, None]).clamp(max=-NEAREST)
            matrix = coupling[:, :low] + above.mH @ admixture + levels[:, :low].diag_embed()
            yield batch, [levels, orbitals, (matrix + matrix.mH) / 2, admixture]

    def energies(self, kpoints: np.ndarray, precise: bool = True) -> Tensor:
        energies = self.hamiltonian.new_empty(len(kpoints), 2 * self.kept)
        for batch, (_, _, matrix, _) in self._reduced(kpoints, precise):
            energies[batch] = torch.linalg.eigvalsh(matrix).double()
        return energies

    def states(
        self, kpoints: np.ndarray, precise: bool = True, count: int | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        """Past the kept bands, the states are the scalar ones."""
        for batch, (levels, orbitals, matrix, admixture) in self._reduced(kpoints, precise):
            energies, vectors = torch.linalg.eigh(matrix)
            vectors = torch.cat([vectors[..., :count], admixture @ vectors[..., :count]], 1)
            vectors = (vectors / torch.linalg.vector_norm(vectors, dim=1, keepdim=True)).unflatten(1, (-1, 2))
            orbitals = orbitals.to(vectors.dtype)
            spinors = (orbitals @ vectors.transpose(1, 2)).transpose(1, 2)
            if count is None:
                spin = torch.eye(2, device=orbitals.device)[:, None]
                rest = orbitals.transpose(1, 2)[..., self.kept :, None] * spin
                spinors = torch.cat([spinors, rest.flatten(3)], 3)
            yield batch, torch.cat([energies, levels[:, 2 * self.kept :]], 1)[:, :count], spinors

    def applied(self, energy: Tensor, far: Tensor) -> Tensor:
        parts = self.coupling[:, :-1] @ torch.view_as_real(far).flatten(2).float()
        x, y, z = torch.view_as_complex(parts.unflatten(-1, (2, 2)))
        up, down = z[..., 0] + (x - 1j * y)[..., 1], (x + 1j * y)[..., 0] - z[..., 1]
        tiles = (self.hamiltonian - energy * self.system.overlap)[:, :-1]
        scalar = torch.view_as_complex(tiles @ torch.view_as_real(far).permute(2, 0, 1, 3)).permute(1, 2, 0)
        return scalar + 0.5j * torch.stack([up, down], -1)
