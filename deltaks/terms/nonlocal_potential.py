"""The separable part of the GTH pseudopotentials."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.geometry import Geometry
from deltaks.engine.projection import Projection
from deltaks.engine.species import projector_shells
from deltaks.engine.system import System
from deltaks.engine.term import Linear

REACH = 2.0  # bohr between the ends of two basis functions that a projector still couples
EXTENT = 0.4  # of a projector's range; past it, its overlap with a function's fading end is negligible


class NonlocalPotential(Linear):
    def __init__(self, system: System) -> None:
        crystal = system.crystal
        shells = projector_shells(crystal.species)
        couplings = np.zeros((len(crystal.species), shells.size, shells.size))
        for kind, species in enumerate(crystal.species):
            for l, coupling in enumerate(species.couplings):
                if coupling:
                    block = slice(shells.slot(l, 0), shells.slot(l, len(coupling)))
                    couplings[kind, block, block] = np.kron(coupling, np.eye(2 * l + 1))
        self.couplings = system.geometry.tensor(couplings[crystal.kinds])
        self.projection = Projection(
            system, shells, crystal.kinds, EXTENT * shells.radii.max(), torch.float64
        )
        super().__init__(self.projection.operator(self.couplings))

    def variations(self, geometry: Geometry, density: Tensor, field: Tensor) -> Iterator[Tensor]:
        return self.projection.variations(geometry, density, self.couplings)
