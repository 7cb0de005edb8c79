"""Diagonalisation, a few k-points at a time, so that memory does not grow with their number."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.grid.sites import batch_size
from deltaks.engine.lattice.bloch import is_real
from deltaks.engine.system import System

DEPENDENT = 1e-6  # combinations of basis functions with a smaller norm² are left out, as in PySCF
LEFT_OUT = 1e3  # the energy that they are listed at
BATCH_ELEMENTS = 250_000
CACHE_BYTES = 2**28
SMALLEST_ON_GPU = 90  # smaller matrices are diagonalised faster by a CPU


def orthonormaliser(overlap: Tensor) -> Tensor:
    """X with X† S X = 1, but for zero columns in place of linearly dependent combinations."""
    identity = torch.eye(overlap.shape[-1], dtype=overlap.dtype, device=overlap.device)
    factor, failed = torch.linalg.cholesky_ex(overlap)
    if not failed.any():
        inverse = torch.linalg.solve_triangular(factor.mH, identity, upper=True)
        if torch.linalg.matrix_norm(inverse).max() ** 2 < 1 / DEPENDENT:  # bounds 1 / the least norm²
            return inverse
    norms, vectors = torch.linalg.eigh(overlap)
    return vectors * torch.where(norms > DEPENDENT, norms.abs().rsqrt(), 0)[:, None]


def _placed(matrices: Tensor) -> Tensor:
    return matrices.cpu() if matrices.shape[-1] < SMALLEST_ON_GPU else matrices


class Eigensolver:
    """Solves H c = ε S c at fixed k-points."""

    def __init__(self, system: System, kpoints: np.ndarray) -> None:
        self.system, self.kpoints = system, kpoints
        self.size = len(system.crystal.slots)
        count = batch_size(system.device, max(2, BATCH_ELEMENTS // self.size**2))
        real = is_real(kpoints)
        groups = np.flatnonzero(real), np.flatnonzero(~real)
        self.batches = [group[i : i + count] for group in groups for i in range(0, len(group), count)]
        self._cache: list[tuple[Tensor, Tensor]] = []

    def _bases(self) -> Iterator[tuple[np.ndarray, Tensor, Tensor]]:
        bloch, overlap = self.system.bloch, None
        for i, batch in enumerate(self.batches):
            if i < len(self._cache):
                yield batch, *self._cache[i]
                continue
            overlap = bloch.group(self.system.overlap) if overlap is None else overlap
            phases = bloch.phases(self.kpoints[batch])
            basis = orthonormaliser(bloch.matrices(overlap, phases))
            if i == len(self._cache) and (i + 1) * (phases.nbytes + basis.nbytes) < CACHE_BYTES:
                self._cache.append((phases, basis))
            yield batch, phases, basis

    def _matrices(self, hamiltonian: Tensor) -> Iterator[tuple[np.ndarray, Tensor, Tensor, Tensor]]:
        grouped = self.system.bloch.group(hamiltonian)
        for batch, phases, basis in self._bases():
            phases = phases.to(grouped.dtype)
            matrix = self.system.bloch.matrices(grouped, phases)
            basis = basis.to(matrix.dtype)
            matrix = basis.mH @ (matrix @ basis)
            diagonal = matrix.diagonal(dim1=1, dim2=2)
            diagonal += LEFT_OUT * (diagonal == 0)
            yield batch, phases, basis, matrix

    def energies(self, hamiltonian: Tensor) -> Tensor:
        """(k, band)."""
        energies = hamiltonian.new_empty(len(self.kpoints), self.size)
        for batch, _, _, matrix in self._matrices(hamiltonian):
            energies[batch] = torch.linalg.eigvalsh(_placed(matrix)).to(matrix.device)
        return energies

    def states(
        self, hamiltonian: Tensor, bands: int | None = None
    ) -> Iterator[tuple[np.ndarray, Tensor, Tensor, Tensor]]:
        """Batches of k-point indices, their phases, all energies and the lowest `bands` orbitals."""
        for batch, phases, basis, matrix in self._matrices(hamiltonian):
            energies, vectors = torch.linalg.eigh(_placed(matrix))
            yield batch, phases, energies.to(matrix.device), basis @ vectors[..., :bands].to(matrix.device)
