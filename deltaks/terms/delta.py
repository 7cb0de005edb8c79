"""The learned functional's two terms. The electronic one is a function of each atom's ⟨α| P |α′⟩.

That is the scheme of Chen, Zhang, Wang and E, J. Chem. Theory Comput. 17, 170 (2021).
"""

import math
from collections.abc import Iterator
from functools import cache

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import Gaussians, Shells
from deltaks.engine.crystal import Crystal
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.pairs import Pairs
from deltaks.engine.projection import Projection
from deltaks.engine.system import System
from deltaks.engine.term import Classical, Term
from deltaks.model.description import Projectors
from deltaks.model.functional import DeltaModel

PROJECTOR_TAIL = 1e-3
SHORTEST_REPEAT = 19.0  # bohr; on a coarser k-mesh the populations show the mesh, not the bonding


@cache
def projector_shells(projectors: Projectors) -> Shells:
    """Löwdin-orthonormalised Gaussians."""
    exponents, functions = np.array(projectors.exponents), []
    for l in range(projectors.lmax + 1):
        overlap = math.gamma(l + 1.5) / 2 / (exponents[:, None] + exponents) ** (l + 1.5)
        norms = overlap.diagonal() ** -0.5
        values, vectors = np.linalg.eigh(overlap * norms * norms[:, None])
        rows = vectors * values**-0.5 @ vectors.T * norms
        functions += [Gaussians(l, projectors.exponents, tuple(row)) for row in rows]
    return Shells.tabulate([functions], PROJECTOR_TAIL)


class ElectronicDelta(Term):
    def __init__(self, system: System, model: DeltaModel) -> None:
        projectors, crystal = model.description.projectors, system.crystal
        self.model, self.kinds = model, model.kinds(crystal.symbols)
        shells, same = projector_shells(projectors), np.zeros_like(crystal.kinds)
        self.projection = Projection(system, shells, same, projectors.extent, torch.float32)

    def field(self, density: Tensor) -> Tensor:
        return torch.stack([self.projection.density(channel) for channel in density])

    def energy(self, field: Tensor) -> Tensor:
        return torch.stack([self.model.electronic(channel, self.kinds) for channel in field]).mean()

    def check(self, field: Tensor) -> None:
        if not self.projection.system.repeats_within(SHORTEST_REPEAT):
            for channel in field:
                self.model.check_bonding(channel, self.kinds)

    def _couplings(self, field: Tensor) -> Tensor:
        with torch.enable_grad():
            field = field.detach().requires_grad_()
            return torch.autograd.grad(self.energy(field), field)[0]

    def operator(self, field: Tensor) -> Tensor:
        return torch.stack([self.projection.operator(len(field) * own) for own in self._couplings(field)])

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        for channel, couplings in zip(density, self._couplings(field), strict=True):
            yield from self.projection.variations(geometry, channel, couplings)


class GeometricDelta(Classical):
    def __init__(self, crystal: Crystal, model: DeltaModel) -> None:
        super().__init__(crystal.geometry)
        self.model, self.kinds = model.geometric, model.kinds(crystal.symbols)
        self.pairs = pairs = Pairs(self.geometry, np.zeros(len(crystal)), model.description.network.cutoff)
        self.centres, self.others = (
            self.geometry.tensor(end[pairs.distinct]) for end in (pairs.first, pairs.second)
        )

    def vectors(self, geometry: Geometry) -> Tensor:
        return self.pairs.vectors(geometry, self.pairs.distinct)

    def of(self, geometry: Geometry) -> Tensor:
        return self.model(self.vectors(geometry), self.centres, self.others, self.kinds)
