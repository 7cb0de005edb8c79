"""The separable part of the GTH pseudopotentials: V = Σ |p_i^lm⟩ h_ij^l ⟨p_j^lm|.

Hartwigsen, Goedecker and Hutter, Phys. Rev. B 58, 3641 (1998).
"""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.species import Species, projector_shells
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.projection import Projection
from deltaks.engine.system import System
from deltaks.engine.term import Linear

REACH = 2.0  # bohr between the ends of two basis functions that a projector still couples
EXTENT = 0.4  # of a projector's range; past it, its overlap with a function's fading end is negligible


def separable(
    system: System, species: tuple[Species, ...], angular: Callable[[int], np.ndarray], dtype: torch.dtype
) -> tuple[Projection, Tensor]:
    """The projection on the projectors, and each atom's couplings times `angular`(l), (…, m, m′)."""
    shells, kinds = projector_shells(species), system.crystal.kinds
    couplings = np.zeros((len(species), *angular(0).shape[:-2], shells.size, shells.size))
    for kind, own in enumerate(species):
        for l, coupling in enumerate(own.couplings):
            if coupling:
                block = slice(shells.slot(l, 0), shells.slot(l, len(coupling)))
                couplings[kind, ..., block, block] = np.kron(coupling, angular(l))
    projection = Projection(system, shells, kinds, EXTENT * shells.radii.max(), dtype)
    return projection, system.geometry.tensor(couplings[kinds])


class NonlocalPotential(Linear):
    def __init__(self, system: System, species: tuple[Species, ...]) -> None:
        self.projection, self.couplings = separable(
            system, species, lambda l: np.eye(2 * l + 1), torch.float64
        )
        super().__init__(self.projection.operator(self.couplings))

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        return self.projection.variations(geometry, density.mean(0), self.couplings)
