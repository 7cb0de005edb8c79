"""The electrostatic energy of the ions in a neutralising background (Ewald, Ann. Phys. 369, 253 (1921)).

E = ½ Σ Z Z′ erfc(ηr)/r + (2π/V) Σ_G |S(G)|² exp(−G²/4η²)/G² − η ΣZ²/√π − π (ΣZ)²/(2Vη²)
"""

import math

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.crystal import Crystal
from deltaks.engine.grid.mesh import Waves, mesh_shape
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.pairs import Pairs
from deltaks.engine.term import Classical

DECAY = 5.0  # both sums end where their terms have fallen by exp(−DECAY²)
RADIUS = 12.0
ETA = DECAY / RADIUS


class Ewald(Classical):
    def __init__(self, crystal: Crystal) -> None:
        super().__init__(crystal.geometry)
        self.pairs = pairs = Pairs(self.geometry, np.zeros(len(crystal)), RADIUS)
        z = crystal.charges
        self.charges = self.geometry.tensor(z)
        self.products = self.geometry.tensor((z[pairs.first] * z[pairs.second])[pairs.distinct])
        self.shape = tuple(n + 1 for n in mesh_shape(self.geometry.numpy()[0], 2 * (DECAY * ETA) ** 2))

    def of(self, geometry: Geometry) -> Tensor:
        z, waves = self.charges, Waves(geometry, self.shape)
        r = self.pairs.vectors(geometry, self.pairs.distinct).norm(dim=1)
        near = (self.products * torch.erfc(ETA * r) / r).sum() / 2
        structure = waves.structure_factor(z)
        far = waves.dot(structure, structure * waves.coulomb * torch.exp(-waves.squares / (4 * ETA**2))) / 2
        background = math.pi * z.sum() ** 2 / (2 * ETA**2)
        return near + (far - background) / geometry.volume - ETA / math.sqrt(math.pi) * (z @ z)
