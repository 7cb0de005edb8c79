"""The spin-orbit part of the GTH pseudopotentials, Σ |p_i⟩ k_ij L·S ⟨p_j|. It acts after the SCF.

Hartwigsen, Goedecker and Hutter, Phys. Rev. B 58, 3641 (1998).
"""

from dataclasses import replace
from functools import cache

import numpy as np
import torch
from pyscf.lib.exceptions import BasisNotFoundError
from pyscf.pbc.gto import pseudo
from scipy.spatial.transform import Rotation
from torch import Tensor

from deltaks.engine.basis.harmonics import rotation_matrix
from deltaks.engine.basis.species import Species, gth_projectors
from deltaks.engine.grid.sites import scatter
from deltaks.engine.system import System
from deltaks.errors import InputError
from deltaks.terms.nonlocal_potential import separable

TURN = 1e-5


@cache
def angular_momentum(l: int) -> np.ndarray:
    """Im ⟨lm| L |lm′⟩ for real harmonics, as (axis, m, m′): the generators of their rotations."""
    turns = torch.tensor(Rotation.from_rotvec(TURN * np.eye(3)).as_matrix())
    matrices = torch.stack([rotation_matrix(l, turn) for turn in turns]).numpy()
    return (matrices - matrices.mT) / (2 * TURN)


@cache
def relativistic(species: Species) -> Species:
    """With the projectors and k_ij of its spin-orbit potential in place of the scalar ones."""
    name = f"GTH-PBE-SOC-q{species.charge}"
    try:
        potential = pseudo.load(name, species.symbol)
    except BasisNotFoundError as error:
        raise InputError(f"PySCF has no spin-orbit potential {name} for {species.symbol}") from error
    local = species.local_radius, *species.local_coefficients
    if len(local) != 1 + potential[2] or not np.allclose(local, [potential[1], *potential[3]], atol=1e-5):
        raise InputError(f"spin-orbit coupling needs the gth-pbe potential, and {species.symbol} has another")
    channels = [(radius, k[0] if k else []) for radius, _, _, *k in potential[5:]]
    projectors, couplings = gth_projectors(channels)
    return replace(species, projectors=projectors, couplings=couplings)


def spin_orbit_tiles(system: System) -> Tensor:
    """W as (axis, tile), real and antisymmetric. The operator is (i/2) σ·W."""
    species = tuple(map(relativistic, system.crystal.species))
    projection, couplings = separable(system, species, angular_momentum, torch.float32)
    parts = torch.stack([system.zeros(torch.float32)] * 3)
    for batch, overlaps, elements in projection.batches:
        for axis, tiles in enumerate(parts):
            scatter(tiles, elements, overlaps.mT @ (couplings[batch, axis].float() @ overlaps))
    parts[:, -1] = 0
    return parts
