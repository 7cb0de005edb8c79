"""The density of free atoms, whose Fourier coefficients are known without a mesh.

A mesh folds the density's shortest waves onto longer ones, by an amount that depends on where an atom lies
between its points: the egg-box effect. Those waves come from the inside of the atoms, which bonding hardly
changes. So only the density less that of free atoms goes on the mesh, and theirs is added exactly.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.radial import RADII, Shells
from deltaks.engine.basis.species import Species
from deltaks.engine.basis.splines import STEP, Spline
from deltaks.engine.crystal import Crystal
from deltaks.engine.grid.mesh import Waves

WAVE_STEP, SHORTEST = 0.0125, 36.0  # of the form factors' table, in 1/bohr


@lru_cache(maxsize=4)
def form_factors(species: tuple[Species, ...], shells: Shells, device: torch.device) -> Spline:
    """4π ∫ ρ(r) j₀(qr) r² dr of each species, against q · STEP / WAVE_STEP."""
    electrons = np.array([np.bincount(shells.radial_of, own.occupations(shells)) for own in species])
    r, ls = torch.tensor(RADII[1 : shells.length]), np.repeat(range(len(shells.counts)), shells.counts)
    squares = (shells.values[..., 1 : shells.length] * r ** torch.tensor(ls[:, None] + 1)).square()
    radial = (torch.tensor(electrons)[..., None] * squares).sum(1) * STEP
    x = r[:, None] * torch.arange(0, SHORTEST, WAVE_STEP, dtype=r.dtype).clamp(min=1e-9)
    return Spline((radial @ (x.sin() / x)).T[None].to(device))


def free_atom_density(crystal: Crystal, waves: Waves) -> Tensor:
    """ρ(G) of `System.free_atoms`."""
    geometry, lengths = waves.geometry, (waves.squares + 1e-30).sqrt()
    table = form_factors(crystal.species, crystal.shells, geometry.lattice.device)
    factors = table(lengths * (STEP / WAVE_STEP), geometry.tensor(np.array(0)))
    parts = (factor * waves.structure_factor_of(crystal.kinds == kind) for kind, factor in enumerate(factors))
    return sum(parts, lengths.new_zeros(())) / geometry.volume
