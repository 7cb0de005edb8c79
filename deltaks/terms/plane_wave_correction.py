"""An energy of the positions that takes up what the default basis and potentials lack against plane waves.

Its pair part does the work of the counterpoise term of Kruse and Grimme, J. Chem. Phys. 136, 154101 (2012).
The rest has the form of the modified embedded-atom method: Baskes, Phys. Rev. B 46, 2727 (1992).
"""

import numpy as np
import torch
from ase.data import atomic_numbers, covalent_radii
from ase.units import Bohr
from torch import Tensor

from deltaks.corrections import Corrections
from deltaks.engine.basis.radial import fade
from deltaks.engine.crystal import Crystal
from deltaks.engine.lattice.geometry import Geometry
from deltaks.engine.lattice.pairs import Pairs
from deltaks.engine.term import Classical

SHORTEST, FADE, CUTOFF = 1.4, 9.0, 12.5  # bohr
PAIR_FUNCTIONS, SITE_FUNCTIONS = 20, 12
DECAYS = 0.8 * Bohr, 2.0 * Bohr  # per bohr, of a neighbour's weight past the sum of the covalent radii


def _fading(r: Tensor) -> Tensor:
    return fade((r - FADE) / (CUTOFF - FADE))


def pair_functions(vectors: Tensor) -> Tensor:
    """(bond, function): Gaussians evenly spaced in log r."""
    r = vectors.norm(dim=1, keepdim=True)
    place = (r / SHORTEST).log() / np.log(CUTOFF / SHORTEST) * (PAIR_FUNCTIONS - 1)
    return torch.exp(-((place - torch.arange(PAIR_FUNCTIONS, device=r.device)) ** 2) / 2.5) * _fading(r)


def site_functions(vectors: Tensor, centres: Tensor, others: Tensor, radii: Tensor) -> Tensor:
    """(atom, function): how crowded each atom's surroundings are, and their first three angular moments."""
    r = vectors.norm(dim=1, keepdim=True)
    stretch, u = r - (radii[centres] + radii[others])[:, None], vectors / r
    weights = torch.exp(-stretch * r.new_tensor(DECAYS)) * _fading(r)
    square = u[:, :, None] * u[:, None]
    quadrupole, cube = square - torch.eye(3, device=r.device) / 3, square[..., None] * u[:, None, None]
    shapes = torch.cat([torch.ones_like(r), u, quadrupole.flatten(1), cube.flatten(1)], 1)
    sums = r.new_zeros(len(radii), len(DECAYS), shapes.shape[1])
    count, *moments = sums.index_add(0, centres, weights[:, :, None] * shapes[:, None]).split(
        [1, 3, 9, 27], 2
    )
    crowding = 1 + count[..., 0]
    angular = (moment.square().sum(2) / crowding for moment in moments)
    return torch.cat([crowding.log(), 1 / crowding, crowding.sqrt(), *angular], 1)


def radii_of(symbols: list[str]) -> np.ndarray:
    return covalent_radii[[atomic_numbers[symbol] for symbol in symbols]] / Bohr


class PlaneWaveCorrection(Classical):
    """An atom that the corrections do not cover has no energy of its own, but still counts as a neighbour."""

    def __init__(self, crystal: Crystal, corrections: Corrections) -> None:
        super().__init__(crystal.geometry)
        tensor, kinds = self.geometry.tensor, crystal.kinds
        self.pairs = pairs = Pairs(self.geometry, np.zeros(len(crystal)), CUTOFF)
        centres, others = pairs.first[pairs.distinct], pairs.second[pairs.distinct]
        names = [species.symbol if corrections.covers(species) else "" for species in crystal.species]
        by_pair = np.array(
            [
                [corrections.pairs.get("-".join(sorted((a, b))), [0.0] * PAIR_FUNCTIONS) for a in names]
                for b in names
            ]
        )
        by_site = np.array([corrections.sites.get(name, [0.0] * SITE_FUNCTIONS) for name in names])
        self.pair_weights, self.site_weights = (
            tensor(by_pair[kinds[centres], kinds[others]]),
            tensor(by_site[kinds]),
        )
        self.centres, self.others, self.radii = (
            tensor(centres),
            tensor(others),
            tensor(radii_of(crystal.symbols)),
        )

    def of(self, geometry: Geometry) -> Tensor:
        vectors = self.pairs.vectors(geometry, self.pairs.distinct)
        sites = site_functions(vectors, self.centres, self.others, self.radii)
        return (self.pair_weights * pair_functions(vectors)).sum() / 2 + (self.site_weights * sites).sum()
