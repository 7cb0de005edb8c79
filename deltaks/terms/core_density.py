"""The nonlinear core correction of Louie, Froyen and Cohen, Phys. Rev. B 26, 1738 (1982)."""

from collections.abc import Callable, Sequence

import numpy as np
from torch import Tensor

from deltaks.engine.basis.species import Species
from deltaks.engine.grid.mesh import Waves
from deltaks.terms.density import Functional


def with_cores(
    species: Sequence[Species], kinds: np.ndarray, functional: Functional, waves: Waves
) -> Callable[[Tensor], Tensor]:
    """A `functional` of the valence density plus the Gaussian cores of those species that have one."""
    energy = functional(waves)
    cores = [
        waves.gaussians(own.core[0] * (kinds == kind), own.core[1])
        for kind, own in enumerate(species)
        if own.core
    ]
    return lambda density: energy(sum(cores, density))
