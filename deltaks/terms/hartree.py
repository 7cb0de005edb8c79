"""The classical repulsion of the electrons."""

from collections.abc import Callable

from torch import Tensor

from deltaks.engine.mesh import Waves


def hartree(waves: Waves) -> Callable[[Tensor], Tensor]:
    kernel = waves.coulomb * waves.geometry.volume / 2
    return lambda density: waves.dot(density, density * kernel)
