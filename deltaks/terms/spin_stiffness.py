"""E = ½ ∫ κ(r) m(r)², for the spin density m and a Gaussian κ on each transition metal.

It stands for the core's density, without which a pseudo-atom's d shell is too easily polarised.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.grid.mesh import Waves

WIDTH = 0.8  # bohr


def spin_stiffness(heights: Sequence[float], kinds: np.ndarray, waves: Waves) -> Callable[[Tensor], Tensor]:
    """With one of the `heights` for each species."""
    kernel = torch.fft.irfftn(waves.gaussians(np.take(heights, kinds), WIDTH), waves.shape, norm="forward")

    def energy(channels: Tensor) -> Tensor:
        spin = torch.fft.irfftn((channels[0] - channels[1]) / 2, waves.shape, norm="forward")
        return waves.geometry.volume / 2 * (kernel * spin * spin).mean()

    return energy
