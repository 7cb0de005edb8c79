"""The nonlinear core correction of Louie, Froyen and Cohen, Phys. Rev. B 26, 1738 (1982)."""

import math
from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.basis.species import Species
from deltaks.engine.grid.mesh import Waves
from deltaks.terms.density import Functional


def with_cores(
    species: Sequence[Species], kinds: np.ndarray, functional: Functional, waves: Waves
) -> Callable[[Tensor], Tensor]:
    """A `functional` of the valence density plus the Gaussian cores of those species that have one."""
    energy, cores = functional(waves), []
    for kind, own in enumerate(species):
        if own.core:
            height, width = own.core
            shape = height * (2 * math.pi * width**2) ** 1.5 * torch.exp(-waves.squares * width**2 / 2)
            cores.append(shape * waves.structure_factor_of(kinds == kind) / waves.geometry.volume)
    return lambda density: energy(sum(cores, density))
