"""The classical repulsion of the electrons: E = (V/2) Σ_G 4π |n(G)|² / G², without G = 0."""

from collections.abc import Callable

from torch import Tensor

from deltaks.engine.grid.mesh import Waves


def hartree(waves: Waves) -> Callable[[Tensor], Tensor]:
    kernel = waves.coulomb * waves.geometry.volume / 2

    def energy(channels: Tensor) -> Tensor:
        density = channels.mean(0)
        return waves.dot(density, density * kernel)

    return energy
