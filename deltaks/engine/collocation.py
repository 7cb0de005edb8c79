"""From a density matrix to the density on a mesh, and from a potential back to tiles."""

from collections.abc import Iterator

import torch
from torch import Tensor

from deltaks.engine.blocks import Blocks
from deltaks.engine.geometry import Geometry
from deltaks.engine.mesh import Shape
from deltaks.engine.products import fast_products
from deltaks.engine.sites import batch_size, gather, scatter
from deltaks.engine.system import System

BLOCK_SIDE = 8.4  # larger blocks are reached by more functions; smaller ones spend their time indexing


def block_shape(shape: Shape) -> Shape:
    return tuple(
        min((d for d in range(1, n + 1) if n % d == 0), key=lambda d: max(d / BLOCK_SIDE, BLOCK_SIDE / d))
        for n in shape
    )


class Collocation:
    """Costs the same for any number of k-points, and grows in proportion to the atoms."""

    def __init__(self, system: System, shape: Shape) -> None:
        self.system, self.shape = system, shape
        self.blocks = blocks = Blocks(system, shape, block_shape(shape), system.shells)
        self.batches = [
            (batch, blocks.values(system.geometry, batch), blocks.sites.elements(batch))
            for batch in blocks.sites.batches(batch_size(system.device, 4))
        ]

    @fast_products()
    def density(self, tiles: Tensor) -> Tensor:
        tiles = tiles.float()
        density = tiles.new_empty(len(self.blocks.centres), self.blocks.points)
        for batch, values, elements in self.batches:
            density[batch] = torch.bmm(gather(tiles, elements), values).mul_(values).sum(1)
        return self.blocks.join(density).double()

    @fast_products()
    def operator(self, potential: Tensor) -> Tensor:
        """The transpose of `density`: `potential` includes the volume of a mesh point."""
        potential, tiles = self.blocks.split(potential.float()), self.system.zeros(torch.float32)
        for batch, values, elements in self.batches:
            scatter(tiles, elements, torch.bmm(values * potential[batch, None], values.mT))
        return self.system.pairs.hermitian(tiles)

    def variations(self, geometry: Geometry, tiles: Tensor, potential: Tensor) -> Iterator[Tensor]:
        """Scalars whose gradients add up to that of Σ potential · density, at a fixed potential."""
        potential, tiles = self.blocks.split(2 * potential.float()), tiles.float()
        for batch, values, elements in self.batches:
            with fast_products():
                partner = torch.bmm(gather(tiles, elements), values).mul_(potential[batch, None])
            yield self.blocks.values(geometry, batch).view(-1) @ partner.view(-1)
