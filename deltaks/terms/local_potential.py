"""The local part of the pseudopotentials of Goedecker, Teter and Hutter, Phys. Rev. B 54, 1703 (1996)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.species import Species
from deltaks.engine.grid.mesh import Waves

POLYNOMIALS = np.array([[1, 0, 0, 0], [3, -1, 0, 0], [15, -10, 1, 0], [105, -105, 21, -1]])


def form_factor(species: Species, waves: Waves) -> Tensor:
    """The potential's Fourier transform, less its divergence at G = 0 (Phys. Rev. B 54, 1703, eq. 5)."""
    radius, count = species.local_radius, len(species.local_coefficients)
    x = waves.squares * radius**2
    short = torch.zeros_like(x)
    for coefficient in (species.local_coefficients @ POLYNOMIALS[:count, :count])[::-1]:
        short = short * x + (2 * math.pi) ** 1.5 * radius**3 * float(coefficient)
    long = species.charge * torch.where(x > 0, -waves.coulomb, 2 * math.pi * radius**2)
    return (short + long) * torch.exp(-x / 2)


def local_potential(
    species: Sequence[Species], kinds: np.ndarray, waves: Waves
) -> Callable[[Tensor], Tensor]:
    """`kinds` is each atom's index in `species`."""
    potential = waves.squares.new_zeros(())
    for kind, own in enumerate(species):
        potential = potential + form_factor(own, waves) * waves.structure_factor_of(kinds == kind)
    return lambda density: waves.dot(density.mean(0), potential)
