"""The density matrix projected on functions around each atom, and operators built from them."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import Shells, fade
from deltaks.engine.basis.two_centre import two_centre
from deltaks.engine.grid.products import fast_products
from deltaks.engine.grid.sites import Sites, batch_size, gather, scatter
from deltaks.engine.lattice.geometry import Geometry, Images
from deltaks.engine.system import System

FADE = 1.0  # bohr over which an overlap is brought to zero


class Projection:
    def __init__(
        self, system: System, projectors: Shells, kinds: np.ndarray, extent: float, dtype: torch.dtype
    ) -> None:
        """Basis functions that end more than `extent` from an atom are not projected on it."""
        self.system, self.kinds, self.dtype, self.size = system, kinds, dtype, projectors.size
        self.ends = system.shells.radii[:, system.shells.radial_of] + extent
        self.table = two_centre(projectors, system.shells, system.device)
        images = Images.around(
            system.geometry, system.geometry.numpy()[1], system.shells.radii.max() + extent
        )
        self.sites = Sites(system, images, images.distance - extent, system.shells)
        self.batches = [
            (batch, self.overlaps(system.geometry, batch), self.sites.elements(batch, self.sites, batch))
            for batch in self.sites.batches(batch_size(system.device, 5))
        ]

    def overlaps(self, geometry: Geometry, batch: np.ndarray) -> Tensor:
        """⟨projector | basis function⟩ for a batch of atoms, as (atom, projector, row)."""
        sites, tensor = self.sites, geometry.tensor
        images, rows = sites.select(batch)
        vectors = geometry.fractional[tensor(sites.atom[batch, :images])] + tensor(
            sites.shift[batch, :images]
        )
        vectors = ((vectors - geometry.fractional[batch, None]) @ geometry.lattice).view(-1, 3)
        distances = (vectors.square().sum(1, keepdim=True) + 1e-30).sqrt()
        own, other = self.kinds[batch].repeat(images), sites.kind[batch, :images].ravel()
        kept = fade((distances - tensor(self.ends[other])) / FADE + 1).to(self.dtype)
        values = self.table(vectors, tensor(own), tensor(other)).to(self.dtype).mT * kept[..., None]
        rows = rows + (images * sites.size * np.arange(len(batch)))[:, None]
        return values.reshape(-1, self.size).index_select(0, tensor(rows.ravel())).view(*rows.shape, -1).mT

    def of_orbitals(self, kpoint: np.ndarray, orbitals: Tensor) -> Tensor:
        """⟨projector | orbital⟩ as (atom, projector, band), for orbitals (function, band) at one k-point."""
        sites, crystal, tensor = self.sites, self.system.crystal, self.system.geometry.tensor
        padded = orbitals.new_zeros(len(crystal) * sites.size, orbitals.shape[1], dtype=torch.complex64)
        padded[tensor(crystal.slots)] = orbitals.to(padded.dtype)
        projections = padded.new_empty(len(crystal), self.size, orbitals.shape[1])
        for batch, overlaps, _ in self.batches:
            image, slot = np.divmod(sites.select(batch)[1], sites.size)
            phases = tensor(np.exp(2j * np.pi * sites.shift[batch[:, None], image] @ kpoint)).to(padded.dtype)
            rows = padded[tensor(sites.atom[batch[:, None], image] * sites.size + slot)]
            projections[batch] = overlaps * phases[:, None] @ rows
        return projections

    @fast_products()
    def density(self, tiles: Tensor) -> Tensor:
        """(atom, projector, projector)."""
        tiles = tiles.to(self.dtype)
        projected = tiles.new_empty(len(self.kinds), self.size, self.size)
        for batch, overlaps, elements in self.batches:
            projected[batch] = overlaps @ gather(tiles, elements) @ overlaps.mT
        return projected.double()

    @fast_products()
    def operator(self, couplings: Tensor) -> Tensor:
        """The transpose of `density`."""
        couplings, tiles = couplings.to(self.dtype), self.system.zeros(self.dtype)
        for batch, overlaps, elements in self.batches:
            scatter(tiles, elements, overlaps.mT @ (couplings[batch] @ overlaps))
        return self.system.pairs.hermitian(tiles)

    def variations(self, geometry: Geometry, tiles: Tensor, couplings: Tensor) -> Iterator[Tensor]:
        """Scalars whose gradients add up to that of Σ couplings · density, at fixed couplings."""
        couplings, tiles = (couplings + couplings.mT).to(self.dtype), tiles.to(self.dtype)
        for batch, overlaps, elements in self.batches:
            partner = couplings[batch] @ overlaps @ gather(tiles, elements)
            yield (self.overlaps(geometry, batch) * partner).sum()
