"""From a density matrix to the density's Fourier coefficients, and from a potential back to tiles."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import Shells
from deltaks.engine.grid.blocks import Blocks, Grid
from deltaks.engine.grid.free_atoms import free_atom_density
from deltaks.engine.grid.irreducible_blocks import irreducible_blocks
from deltaks.engine.grid.mesh import Shape, Waves, resized
from deltaks.engine.grid.products import fast_products
from deltaks.engine.grid.sites import batch_size, gather, scatter
from deltaks.engine.grid.smoothing import split
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.system import System

STRIPS = 3  # in which a triangle is multiplied
BLOCK_SIDE = 8.4  # larger blocks are reached by more functions; smaller ones spend their time indexing


def block_shape(shape: Shape) -> Shape:
    return tuple(
        min((d for d in range(1, n + 1) if n % d == 0), key=lambda d: max(d / BLOCK_SIDE, BLOCK_SIDE / d))
        for n in shape
    )


@dataclass(frozen=True, eq=False)
class Batch:
    """Some blocks: their numbers among the left and right functions' sites, and those functions' values."""

    left_sites: np.ndarray
    right_sites: np.ndarray
    blocks: Tensor
    left: Tensor
    right: Tensor
    strips: list[tuple[slice, Tensor]]  # rows, and where their elements in the first columns lie in the tiles

    def parts(self) -> Iterator[tuple[slice, slice, Tensor]]:
        return ((rows, slice(elements.shape[2]), elements) for rows, elements in self.strips)


class Level:
    """Σ P · left · right on one mesh, in those of its irreducible blocks that a left function reaches."""

    def __init__(self, system: System, shape: Shape, left: Shells, right: Shells) -> None:
        self.system, self.grid = system, Grid(system.geometry, shape, block_shape(shape))
        irreducible = irreducible_blocks(self.grid, system.symmetrise.operations)
        self.leaders = system.geometry.tensor(irreducible.leaders) if irreducible else None
        self.blocks = irreducible.blocks if irreducible else np.arange(len(self.grid.centres))
        self.left = self.right = Blocks(system, self.grid, left, self.blocks)
        self.reached = np.flatnonzero(self.left.sites.reached)
        self.multiplicity = system.zeros(torch.float32) + 1
        if right is left:  # only the lower triangle of a block is used
            self.multiplicity += 1
            self.multiplicity.diagonal(dim1=1, dim2=2)[system.geometry.tensor(system.pairs.on_site)] = 1
        else:
            self.right = Blocks(system, self.grid, right, self.blocks[self.reached])
        self.batches = [self._batch(sites) for sites in self.left.sites.batches(batch_size(system.device, 6))]

    def _batch(self, sites: np.ndarray) -> Batch:
        geometry, same = self.system.geometry, self.left is self.right
        others = sites if same else np.searchsorted(self.reached, sites)
        left, blocks = self.left.values(geometry, sites), geometry.tensor(self.blocks[sites])
        elements = self.left.sites.elements(sites, self.right.sites, others)
        if not same:
            right = self.right.values(geometry, others)
            return Batch(sites, others, blocks, left, right, [(slice(None), elements)])
        strips, unused = [], self.multiplicity.numel() - 1
        starts = sorted({left.shape[1] * n // STRIPS // 8 * 8 for n in range(STRIPS)})
        for start, stop in pairwise([*starts, left.shape[1]]):
            above = torch.ones(stop - start, stop, dtype=torch.bool, device=left.device).triu_(start + 1)
            strips.append((slice(start, stop), torch.where(above, unused, elements[:, start:stop, :stop])))
        return Batch(sites, others, blocks, left, left, strips)

    def density(self, tiles: Tensor) -> Tensor:
        tiles, density = tiles * self.multiplicity, tiles.new_zeros(len(self.grid.centres), self.grid.points)
        for batch in self.batches:
            density[batch.blocks] = sum(
                torch.bmm(gather(tiles, elements), batch.right[:, columns]).mul_(batch.left[:, rows]).sum(1)
                for rows, columns, elements in batch.parts()
            )
        return self.grid.join(
            density if self.leaders is None else density.view(-1).index_select(0, self.leaders)
        )

    def _gathered(self, potential: Tensor) -> Tensor:
        """As (block, point), with each point's value moved to its leader."""
        potential = self.grid.split(potential)
        if self.leaders is None:
            return potential
        return (
            potential.new_zeros(len(self.leaders))
            .index_add_(0, self.leaders, potential.flatten())
            .view(potential.shape)
        )

    def operator(self, potential: Tensor) -> Tensor:
        """Its Hermitian part is the transpose of `density`."""
        potential, tiles = self._gathered(potential), torch.zeros_like(self.multiplicity)
        for batch in self.batches:
            weights = potential[batch.blocks, None]
            for rows, columns, elements in batch.parts():
                scatter(tiles, elements, torch.bmm(batch.left[:, rows] * weights, batch.right[:, columns].mT))
        return tiles.mul_(self.multiplicity)

    def variations(self, geometry: Geometry, tiles: Tensor, potential: Tensor) -> Iterator[Tensor]:
        same, potential, tiles = (
            self.left is self.right,
            self._gathered(potential),
            tiles * self.multiplicity,
        )
        for batch in self.batches:
            by_left = torch.zeros_like(batch.left)
            by_right, weights = (
                by_left if same else torch.zeros_like(batch.right),
                potential[batch.blocks, None],
            )
            with fast_products():
                for rows, columns, elements in batch.parts():
                    matrix = gather(tiles, elements)
                    by_left[:, rows] += torch.bmm(matrix, batch.right[:, columns])
                    by_right[:, columns] += torch.bmm(matrix.mT, batch.left[:, rows])
                scalar = self.left.variation(geometry, batch.left_sites, by_left.mul_(weights))
                if not same:
                    scalar = scalar + self.right.variation(
                        geometry, batch.right_sites, by_right.mul_(weights)
                    )
            yield scalar


class Collocation:
    """Costs the same for any number of k-points, and grows in proportion to the atoms.

    Smooth copies of the functions go on a `coarse` mesh, which holds waves up to `shortest`. Only what they
    leave out, close to the hard atoms, goes on the whole mesh of `shape`. Density matrices must have the
    system's symmetry, and operators and forces have it only once they are symmetrised.
    """

    def __init__(
        self, system: System, shape: Shape, coarse: Shape, shortest: float, exact_atoms: bool
    ) -> None:
        self.system, self.shape, self.exact_atoms = system, shape, exact_atoms
        # The density matrix that is kept off the meshes, and its density.
        self.atoms: Tensor | float = system.free_atoms if exact_atoms else 0.0
        self.atoms_density = (
            free_atom_density(system.crystal, Waves(system.geometry, shape)) if exact_atoms else 0.0
        )
        if coarse == shape:
            self.levels = [Level(system, shape, system.shells, system.shells)]
        else:
            soft, hard, both = split(system.shells, shortest)
            self.levels = [Level(system, coarse, soft, soft)]
            self.levels += [Level(system, shape, hard, both)] if hard.radii.any() else []

    @fast_products()
    def density(self, tiles: Tensor) -> Tensor:
        """ρ(G), as `Waves` lists them."""
        tiles = (tiles - self.atoms).float()
        parts = [
            resized(
                torch.fft.rfftn(level.density(tiles).double(), norm="forward"), level.grid.shape, self.shape
            )
            for level in self.levels
        ]
        return sum(parts[1:], parts[0]) + self.atoms_density

    def _potentials(self, potential: Tensor) -> Iterator[tuple[Level, Tensor]]:
        for level in self.levels:
            shape = level.grid.shape
            yield level, torch.fft.irfftn(resized(potential, self.shape, shape), shape).float()

    @fast_products()
    def operator(self, potential: Tensor) -> Tensor:
        """The derivative of `Waves.dot(potential, density)` with respect to the tiles."""
        parts = [level.operator(values) for level, values in self._potentials(potential)]
        return self.system.pairs.hermitian(sum(parts[1:], parts[0]))

    def variations(self, geometry: Geometry, tiles: Tensor, potential: Tensor) -> Iterator[Tensor]:
        """Scalars whose gradients add up to that of `Waves.dot(potential, density)`, at a fixed potential."""
        if self.exact_atoms:
            waves = Waves(geometry, self.shape)
            yield waves.dot(potential, free_atom_density(self.system.crystal, waves))
        for level, values in self._potentials(potential):
            yield from level.variations(geometry, (tiles - self.atoms).float(), values)
