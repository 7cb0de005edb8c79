"""Fourier transforms between tiles and dense matrices at k-points."""

import math

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.grid.products import fast_products
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.pairs import Pairs


def is_real(kpoints: np.ndarray) -> np.ndarray:
    """Which k-points equal their own negative, so that their matrices are real."""
    return (np.abs(2 * kpoints - np.rint(2 * kpoints)) < 1e-9).all(-1)


class Bloch:
    """Works on tiles grouped by their two atoms, so that a transform is one batched product."""

    def __init__(self, geometry: Geometry, pairs: Pairs, slots: np.ndarray, size: int) -> None:
        """`slots` gives each basis function's place among (atom × `size`) padded ones."""
        self.atoms, self.size = pairs.atoms, size
        group = pairs.first * pairs.atoms + pairs.second
        rank = np.arange(len(pairs)) - np.searchsorted(group, group)
        members = np.full((pairs.atoms**2, rank.max() + 1), len(pairs))
        members[group, rank] = np.arange(len(pairs))
        self.members = geometry.tensor(members)
        self.places = geometry.tensor(np.append(group * members.shape[1] + rank, 0))
        shifts = np.vstack([pairs.shift, [0, 0, 0]])
        _, first, cell = np.unique(pairs.column_key(0, shifts), return_index=True, return_inverse=True)
        self.cells, self.cell_of, self.tensor = shifts[first], geometry.tensor(cell[members]), geometry.tensor
        self.slots = None if np.array_equal(slots, np.arange(pairs.atoms * size)) else geometry.tensor(slots)

    def group(self, tiles: Tensor) -> Tensor:
        return tiles.flatten(1).index_select(0, self.members.view(-1)).unflatten(0, self.members.shape)

    def ungroup(self, grouped: Tensor) -> Tensor:
        tiles = grouped.view(-1, self.size, self.size).index_select(0, self.places).double()
        tiles[-1] = 0
        return tiles

    def phases(self, kpoints: np.ndarray) -> Tensor:
        """cos and sin of k·R as (group, member, part, k); only cos if every k-point is real."""
        angles = 2 * math.pi * self.cells @ kpoints.T
        parts = [np.cos(angles)] if is_real(kpoints).all() else [np.cos(angles), np.sin(angles)]
        return (
            self.tensor(np.stack(parts, 1))
            .index_select(0, self.cell_of.view(-1))
            .unflatten(0, self.cell_of.shape)
        )

    @fast_products()
    def matrices(self, grouped: Tensor, phases: Tensor) -> Tensor:
        """Σ_R exp(ik·R) tile(R), as (k, function, function)."""
        (parts, count), n, m = phases.shape[2:], self.atoms, self.size
        dense = (phases.flatten(2).mT @ grouped).view(n, n, parts, count, m, m)
        dense = dense.permute(2, 3, 0, 4, 1, 5)
        if parts == 2:
            dense = torch.complex(dense[0], dense[1])
        dense = dense.reshape(count, n * m, n * m)
        return dense if self.slots is None else dense[:, self.slots[:, None], self.slots]

    @fast_products()
    def accumulate(self, grouped: Tensor, matrices: Tensor, phases: Tensor) -> None:
        """Adds Σ_k Re exp(−ik·R) matrix(k) to `grouped`."""
        count, n, m = len(matrices), self.atoms, self.size
        if self.slots is not None:
            padded = matrices.new_zeros(count, n * m, n * m)
            padded[:, self.slots[:, None], self.slots] = matrices
            matrices = padded
        parts = torch.view_as_real(matrices) if matrices.is_complex() else matrices[..., None]
        parts = parts.reshape(count, n, m, n, m, -1).permute(1, 3, 5, 0, 2, 4).reshape(n * n, -1, m * m)
        grouped += phases.flatten(2) @ parts
