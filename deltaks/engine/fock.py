"""Σ K(r − r′) P(r, r′)² over the pairs of points of a mesh, for a kernel K of finite range.

Its cost does not depend on the k-points and grows in proportion to the atoms.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.blocks import Blocks, clearance
from deltaks.engine.geometry import Geometry, cells_within, integer_box
from deltaks.engine.products import fast_products
from deltaks.engine.radial import Shells
from deltaks.engine.sites import batch_size
from deltaks.engine.system import System

# From the mesh's three steps (rows) and integer displacements (n, 3) to the kernel's values.
Kernel = Callable[[Tensor, Tensor], Tensor]
BLOCK_SIDES = (5, 4, 6)


class PairSum:
    def __init__(
        self, system: System, shells: Shells, least: list[int], kernel: Kernel, radius: float
    ) -> None:
        """`least` is the smallest mesh that will do. The kernel is zero past `radius`."""
        self.system, self.kernel = system, kernel
        geometry, lattice = system.geometry, system.geometry.numpy()[0]
        block = tuple(min(BLOCK_SIDES, key=lambda side: -n % side) for n in least)
        shape = tuple(n + -n % side for n, side in zip(least, block, strict=True))
        self.blocks = blocks = Blocks(system, shape, block, shells)
        self.batches = blocks.sites.batches(batch_size(system.device, 16))
        self.values = system.zeros(torch.float32).new_zeros(*blocks.sites.rows.shape, blocks.points)
        for batch in self.batches:
            values = blocks.values(geometry, batch)
            self.values[batch, : values.shape[1]] = values

        strides = lattice / np.array(blocks.grid)[:, None]
        offsets = integer_box(cells_within(strides, radius) + 1)
        offsets = offsets[len(offsets) // 2 :]  # a pair of blocks and its reverse are summed as one
        self.offsets = offsets[clearance(offsets @ strides, 2 * blocks.edges) < radius]
        extent = (np.abs(self.offsets).max(0) + 1) * block
        self.displacements = geometry.tensor(integer_box(extent))
        code = np.array([(2 * extent[1] + 1) * (2 * extent[2] + 1), 2 * extent[2] + 1, 1])
        inside = geometry.tensor(np.indices(block).reshape(3, -1).T @ code)
        between = geometry.tensor((self.offsets * block + extent) @ code)
        self._lookup = (between[:, None, None] + inside[:, None] - inside).int()
        self.weights = self._weights(geometry)

    def _weights(self, geometry: Geometry) -> Tensor:
        """The kernel with its quadrature weights, as (offset, far point, near point)."""
        steps = geometry.lattice / geometry.tensor(np.array(self.blocks.shape))[:, None]
        table = self.kernel(steps, self.displacements) * (geometry.volume / math.prod(self.blocks.shape)) ** 2
        orders = geometry.tensor(np.where(self.offsets.any(1), 2, 1))[:, None, None]
        return table.float().index_select(0, self._lookup.view(-1)).view(self._lookup.shape) * orders

    @fast_products()
    def _sweep(
        self, density: Tensor, by_values: Tensor | None = None, by_weights: Tensor | None = None
    ) -> Tensor:
        """Half the sum's derivative with respect to the tiles; adds the other two to the buffers given."""
        sites, pairs, tensor = self.blocks.sites, self.system.pairs, self.system.geometry.tensor
        size, grid, points = sites.size, self.blocks.grid, self.blocks.points
        tiles = density.float().view(-1, size)
        by_tiles = torch.zeros_like(tiles)
        row_keys, column_keys = (
            pairs.row_key(sites.atom, sites.shift),
            pairs.column_key(sites.atom, sites.shift),
        )
        image, slot = np.divmod(sites.rows, size)
        chunk = batch_size(self.system.device, 12)
        for near, position in enumerate(np.ndindex(grid)):
            cells, far = np.divmod(self.offsets + position, grid)
            far = np.ravel_multi_index(tuple(far.T), grid)
            keys, own = np.unique(column_keys[far] + pairs.column_key(0, cells)[:, None], return_inverse=True)
            wanted = tensor(np.take_along_axis(own, image[far], 1) * size + slot[far])
            count = sites.counts[near]
            values = self.values[near, :count]
            rows = (
                pairs.table[row_keys[near, :, None] + keys][image[near, :count]] * size
                + slot[near, :count, None]
            )
            rows = tensor(rows.ravel())
            matrix = tiles.index_select(0, rows).view(count, -1)
            half = matrix.T @ values  # P(function, near point)
            applied = torch.zeros_like(half)
            for start in range(0, len(far), chunk):
                part = slice(start, start + chunk)
                width, which = sites.counts[far[part]].max(), tensor(far[part])
                index = wanted[part, :width].flatten()
                others = self.values[:, :width].index_select(0, which)
                halves = half.index_select(0, index).view(-1, width, points)
                pair = torch.bmm(others.mT, halves)  # P(far point, near point)
                if by_weights is not None:
                    by_weights[part].addcmul_(pair, pair)
                pair.mul_(self.weights[part])
                applied.index_add_(0, index, torch.bmm(others, pair).view(-1, points))
                if by_values is not None:
                    by_values[:, :width].index_add_(0, which, torch.bmm(halves, pair.mT), alpha=2)
            if by_values is None:
                by_tiles.index_add_(0, rows, (values @ applied.T).view(-1, size))
            else:
                by_values[near, :count].addmm_(matrix, applied, alpha=2)
        return by_tiles.view(density.shape)

    def operator(self, density: Tensor) -> Tensor:
        return 2 * self.system.pairs.hermitian(self._sweep(density))

    def variations(self, geometry: Geometry, density: Tensor) -> Iterator[Tensor]:
        by_values, by_weights = torch.zeros_like(self.values), torch.zeros_like(self.weights)
        self._sweep(density, by_values, by_weights)
        yield (self._weights(geometry) * by_weights).sum()
        for batch in self.batches:
            values = self.blocks.values(geometry, batch)
            yield (values * by_values[batch, : values.shape[1]]).sum()
