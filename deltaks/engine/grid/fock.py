"""Σ K(r − r′) P(r, r′)² over the pairs of points of a mesh, for a kernel K of finite range.

Its cost does not depend on the k-points and grows in proportion to the atoms.
"""

import math
from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import Shells
from deltaks.engine.grid.blocks import Blocks, Grid, clearance
from deltaks.engine.grid.irreducible_blocks import irreducible_blocks
from deltaks.engine.grid.products import fast_products
from deltaks.engine.grid.sites import batch_size
from deltaks.engine.lattice.geometry import Geometry, cells_within, integer_box
from deltaks.engine.system import System

# From the mesh's three steps (rows) and integer displacements (n, 3) to the kernel's values.
Kernel = Callable[[Tensor, Tensor], Tensor]
BLOCK_SIDES = (5, 4, 6)
NEGLIGIBLE = 2e-4  # the share of the kernel's integral that the farthest pairs of blocks may leave out
POINT_PAIRS = 160_000  # in one product on a CPU
GPU_PRODUCTS = 64  # times as many on a GPU


class PairSum:
    def __init__(
        self,
        system: System,
        shells: Shells,
        lattice: np.ndarray,
        spacing: float,
        kernel: Kernel,
        radius: float,
    ) -> None:
        """The mesh and the pairs of blocks are chosen for `lattice`. The kernel is zero past `radius`."""
        least = np.ceil(np.linalg.norm(lattice, axis=1) / spacing).astype(int).tolist()
        self.system, self.kernel, geometry = system, kernel, system.geometry
        block = tuple(min(BLOCK_SIDES, key=lambda side: -n % side) for n in least)
        shape = tuple(n + -n % side for n, side in zip(least, block, strict=True))
        self.grid = grid = Grid(geometry, shape, block)
        self.blocks = blocks = Blocks(system, grid, shells)
        self.batches = blocks.sites.batches(batch_size(system.device, 24))
        self.values = torch.zeros(*blocks.sites.rows.shape, grid.points, device=system.device)
        for batch in self.batches:
            values = blocks.values(geometry, batch)
            self.values[geometry.tensor(batch), : values.shape[1]] = values
        irreducible = irreducible_blocks(grid, system.symmetrise.operations)
        # Without symmetry, a pair of blocks and its reverse are summed as one, which symmetry must beat.
        irreducible = irreducible if irreducible and 2 * len(irreducible.blocks) < len(self.values) else None
        self.near = irreducible.blocks if irreducible else np.arange(len(self.values))
        self.roots = geometry.tensor(irreducible.weights[self.near, None] ** 0.5) if irreducible else None
        self._index(self._offsets(radius, Geometry(geometry.tensor(lattice), geometry.fractional)))

    def _offsets(self, radius: float, reference: Geometry) -> np.ndarray:
        """From a near block to the far ones that it is paired with. Sets the weights that go with them."""
        geometry, grid = self.system.geometry, self.grid
        strides = geometry.numpy()[0] / np.array(grid.counts)[:, None]
        offsets = integer_box(cells_within(strides, radius) + 1)
        halved = self.roots is None
        offsets = offsets[len(offsets) // 2 * halved :]
        offsets = offsets[clearance(offsets @ strides, 2 * grid.edges) < radius]
        extent = (np.abs(offsets).max(0) + 1) * grid.block
        self.displacements = geometry.tensor(integer_box(extent))
        code = np.array([(2 * extent[1] + 1) * (2 * extent[2] + 1), 2 * extent[2] + 1, 1])
        inside = geometry.tensor(np.indices(grid.block).reshape(3, -1).T @ code)
        between = geometry.tensor((offsets * grid.block + extent) @ code)
        self._lookup = between[:, None, None] + inside[:, None] - inside
        self._orders = geometry.tensor(np.where(offsets.any(1), 1 + halved, 1))[:, None, None]
        sizes = self._weights(reference).abs().sum((1, 2)).cpu().numpy()
        order = np.argsort(sizes)
        # Equal pairs go or stay together, so that the sum keeps the lattice's symmetry.
        least = sizes[order][np.searchsorted(sizes[order].cumsum(), NEGLIGIBLE * sizes.sum())] * 0.999
        kept = geometry.tensor(sizes >= least)
        self._lookup, self._orders = self._lookup[kept], self._orders[kept]
        self.weights = self._weights(geometry)
        return offsets[sizes >= least]

    def _weights(self, geometry: Geometry) -> Tensor:
        """The kernel with its quadrature weights, as (offset, far point, near point)."""
        steps = geometry.lattice / geometry.tensor(np.array(self.grid.shape))[:, None]
        table = self.kernel(steps, self.displacements) * (geometry.volume / math.prod(self.grid.shape)) ** 2
        return table.float().gather(0, self._lookup.view(-1)).view(self._lookup.shape) * self._orders

    def _index(self, offsets: np.ndarray) -> None:
        """For each near block: its far blocks, the atom images that reach those, and their tiles."""
        sites, pairs, tensor = self.blocks.sites, self.system.pairs, self.system.geometry.tensor
        counts = self.grid.counts
        cells, far = np.divmod(np.indices(counts).reshape(3, -1).T[self.near, None] + offsets, counts)
        far = np.ravel_multi_index(tuple(far.T), counts).T
        reaches = np.arange(sites.atom.shape[1]) < sites.image_counts[:, None]
        column_keys = pairs.column_key(sites.atom, sites.shift)
        column_keys = np.where(reaches, column_keys, column_keys[:, :1])  # the rest have only zeros
        row_keys, moves = pairs.row_key(sites.atom, sites.shift)[self.near], pairs.column_key(0, cells)
        tiles, own, place = [], [], np.zeros(pairs.key_count, np.int16)
        for near in range(len(far)):
            wanted = column_keys[far[near]] + moves[near, :, None]
            keys = np.unique(wanted)
            place[keys] = np.arange(len(keys))
            own.append(place[wanted])
            tiles.append(pairs.table[row_keys[near, :, None] + keys])
        self.columns = np.array([t.shape[1] for t in tiles])
        padded = np.full((*row_keys.shape, self.columns.max()), len(pairs), np.int32)
        for row, part in zip(padded, tiles, strict=True):
            row[:, : part.shape[1]] = part
        self.far_counts, self.far = sites.counts[far], tensor(np.ascontiguousarray(far))
        self.tiles, self.own = tensor(padded), tensor(np.array(own))
        self.image, self.slot = map(tensor, np.divmod(sites.rows, sites.size))

    @fast_products()
    def _sweep(
        self, density: Tensor, by_values: Tensor | None = None, by_weights: Tensor | None = None
    ) -> Tensor:
        """Half the sum's derivative with respect to the tiles; adds the other two to the buffers given."""
        size, points, (blocks, offsets) = self.blocks.sites.size, self.grid.points, self.far.shape
        tiles = density.float().view(-1, size)
        by_tiles = torch.zeros_like(tiles)
        chunk = max(1, batch_size(self.system.device, POINT_PAIRS, GPU_PRODUCTS) // points**2)
        group = max(1, chunk // offsets)
        for near in (slice(start, start + group) for start in range(0, blocks, group)):
            count, columns = self.blocks.sites.counts[self.near[near]].max(), self.columns[near].max()
            own, far = self.system.geometry.tensor(self.near[near]), self.far[near]
            roots = 1 if self.roots is None else self.roots[near]
            values = self.values[own, :count] * roots
            rows = self.tiles[near, :, :columns].take_along_dim(self.image[own, :count, None], 1)
            rows = torch.add(self.slot[own, :count, None], rows, alpha=size).view(-1)
            matrix = tiles.index_select(0, rows).view(len(far), count, -1)
            half = torch.bmm(matrix.mT, values).view(-1, points)  # P(function, near point)
            applied = torch.zeros_like(half)
            first = columns * torch.arange(len(far), device=far.device)[:, None, None]
            wanted = torch.add(self.slot[far], self.own[near].gather(2, self.image[far]) + first, alpha=size)
            for part in (slice(start, start + chunk) for start in range(0, offsets, chunk)):
                width, which = self.far_counts[near, part].max(), far[:, part].flatten()
                index = wanted[:, part, :width].flatten()
                others = self.values[:, :width].index_select(0, which)
                halves = half.index_select(0, index).view(-1, width, points)
                pair = torch.bmm(others.mT, halves)  # P(far point, near point)
                by_offset = pair.view(len(far), -1, points, points)
                if by_weights is not None:
                    by_weights[part] += by_offset.square().sum(0)
                by_offset.mul_(self.weights[part])
                applied.index_add_(0, index, torch.bmm(others, pair).view(-1, points))
                if by_values is not None:
                    by_values[:, :width].index_add_(0, which, torch.bmm(halves, pair.mT))
            applied = applied.view(len(far), -1, points)
            if by_values is None:
                by_tiles.index_add_(0, rows, torch.bmm(values, applied.mT).view(-1, size))
            else:
                by_values[own, :count] += torch.bmm(matrix, applied) * roots
        return by_tiles.view(density.shape)

    def operator(self, density: Tensor) -> Tensor:
        return 2 * self.system.pairs.hermitian(self._sweep(density))

    def variations(self, geometry: Geometry, density: Tensor) -> Iterator[Tensor]:
        by_values, by_weights = torch.zeros_like(self.values), torch.zeros_like(self.weights)
        self._sweep(density, by_values, by_weights)
        yield (self._weights(geometry) * by_weights).sum()
        for batch in self.batches:
            width = self.blocks.sites.counts[batch].max()
            yield 2 * self.blocks.variation(geometry, batch, by_values[geometry.tensor(batch), :width])
