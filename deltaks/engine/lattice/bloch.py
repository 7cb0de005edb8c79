"""Fourier transforms between tiles and dense matrices at k-points."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.crystal import Crystal
from deltaks.engine.grid.products import fast_products
from deltaks.engine.lattice.pairs import Pairs


def is_real(kpoints: np.ndarray) -> np.ndarray:
    """Which k-points equal their own negative, so that their matrices are real."""
    return (np.abs(2 * kpoints - np.rint(2 * kpoints)) < 1e-9).all(-1)


class Block:
    """The tiles from some atoms to some others, of one layout each, grouped by their two atoms."""

    def __init__(self, bloch: Bloch, members: np.ndarray, rows: Side, columns: Side, size: int) -> None:
        self.shape, tensor = (
            (len(rows.atoms), len(columns.atoms), len(rows.slots), len(columns.slots)),
            bloch.tensor,
        )
        own = members[rows.atoms][:, columns.atoms].reshape(-1, members.shape[2])
        listed = own < len(bloch.cell_of) - 1
        width = max(1, listed.sum(1).max())
        self.members, self.cell_of = tensor(own[:, :width].ravel()), tensor(bloch.cell_of[own[:, :width]])
        self.elements = tensor((rows.slots[:, None] * size + columns.slots).ravel())
        self.whole = len(self.elements) == size**2
        self.functions = tensor(rows.functions[:, None]), tensor(columns.functions)
        self.length = len(self.members) * len(self.elements)

    def phases(self, of_cells: Tensor) -> Tensor:
        """(group, member, part × k)."""
        return of_cells.flatten(1).index_select(0, self.cell_of.view(-1)).unflatten(0, self.cell_of.shape)


@dataclass(frozen=True, eq=False)
class Side:
    """The atoms that share a layout of slots, and where their functions lie in PySCF's order."""

    atoms: np.ndarray
    slots: np.ndarray
    functions: np.ndarray


class Bloch:
    """A transform is one batched product for each two layouts, so an atom costs what its own basis does."""

    def __init__(self, crystal: Crystal, pairs: Pairs) -> None:
        self.tensor, self.size, self.functions = (
            crystal.geometry.tensor,
            crystal.shells.size,
            len(crystal.slots),
        )
        group = pairs.first * pairs.atoms + pairs.second
        rank = np.arange(len(pairs)) - np.searchsorted(group, group)
        members = np.full((pairs.atoms, pairs.atoms, rank.max() + 1), len(pairs))
        members[pairs.first, pairs.second, rank] = np.arange(len(pairs))
        shifts = np.vstack([pairs.shift, [0, 0, 0]])
        _, first, self.cell_of = np.unique(
            pairs.column_key(0, shifts), return_index=True, return_inverse=True
        )
        self.cells, function_of = shifts[first], np.zeros(pairs.atoms * self.size, int)
        function_of[crystal.slots] = np.arange(self.functions)
        (layouts, own), sides = crystal.layouts, []
        for layout, slots in enumerate(layouts):
            atoms = np.flatnonzero(own == layout)
            sides.append(Side(atoms, slots, function_of[atoms[:, None] * self.size + slots].ravel()))
        self.blocks = [
            Block(self, members, rows, columns, self.size) for rows, columns in product(sides, repeat=2)
        ]
        self.in_order = np.array_equal(sides[0].functions, np.arange(self.functions))  # and so one block

    def zeros(self, like: Tensor) -> Tensor:
        """Grouped tiles."""
        return like.new_zeros(sum(block.length for block in self.blocks))

    def _parts(self, grouped: Tensor) -> Iterator[tuple[Block, Tensor]]:
        for block, part in zip(
            self.blocks, grouped.split([block.length for block in self.blocks]), strict=True
        ):
            yield block, part.view(*block.cell_of.shape, -1)

    def group(self, tiles: Tensor) -> Tensor:
        tiles = tiles.flatten(1)
        parts = [
            tiles.index_select(0, b.members) if b.whole else tiles[b.members[:, None], b.elements]
            for b in self.blocks
        ]
        return torch.cat([part.view(-1) for part in parts]) if len(parts) > 1 else parts[0].view(-1)

    def ungroup(self, grouped: Tensor) -> Tensor:
        tiles = grouped.new_zeros(len(self.cell_of), self.size**2)
        for block, part in self._parts(grouped):
            tiles[(block.members,) if block.whole else (block.members[:, None], block.elements)] = (
                part.flatten(0, 1)
            )
        tiles[-1] = 0
        return tiles.view(-1, self.size, self.size).double()

    def phases(self, kpoints: np.ndarray) -> Tensor:
        """cos and sin of k·R as (cell, part, k); only cos if every k-point is real."""
        angles = 2 * math.pi * self.cells @ kpoints.T
        parts = [np.cos(angles)] if is_real(kpoints).all() else [np.cos(angles), np.sin(angles)]
        return self.tensor(np.stack(parts, 1))

    @fast_products()
    def matrices(self, grouped: Tensor, phases: Tensor) -> Tensor:
        """Σ_R exp(ik·R) tile(R), as (k, function, function)."""
        parts, count = phases.shape[1:]
        dtype = grouped.dtype.to_complex() if parts == 2 else grouped.dtype
        matrices = grouped.new_empty(count, self.functions, self.functions, dtype=dtype)
        for block, tiles in self._parts(grouped):
            n, m, a, b = block.shape
            dense = (block.phases(phases).mT @ tiles).view(n, m, parts, count, a, b).permute(2, 3, 0, 4, 1, 5)
            dense = (torch.complex(dense[0], dense[1]) if parts == 2 else dense).reshape(count, n * a, m * b)
            if self.in_order:
                return dense
            matrices[:, *block.functions] = dense
        return matrices

    @fast_products()
    def accumulate(self, grouped: Tensor, matrices: Tensor, phases: Tensor) -> None:
        """Adds Σ_k Re exp(−ik·R) matrix(k) to `grouped`."""
        for block, tiles in self._parts(grouped):
            (n, m, a, b), own = block.shape, matrices if self.in_order else matrices[:, *block.functions]
            parts = torch.view_as_real(own) if own.is_complex() else own[..., None]
            parts = (
                parts.reshape(len(own), n, a, m, b, -1).permute(1, 3, 5, 0, 2, 4).reshape(n * m, -1, a * b)
            )
            tiles += block.phases(phases) @ parts
