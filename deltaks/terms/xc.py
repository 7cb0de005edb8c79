"""Semilocal exchange and correlation, from libxc."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from pyscf.dft import libxc
from torch import Tensor

from deltaks.engine.mesh import Shape, Waves


class Libxc(torch.autograd.Function):
    """The sum over points of a GGA's energy density, as a differentiable function of (ρ, ∇ρ)."""

    @staticmethod
    def forward(ctx: Any, fields: Tensor, functional: str) -> Tensor:
        values = fields.detach().cpu().numpy()
        per_electron, (by_density, by_sigma, *_), *_ = libxc.eval_xc(functional, values, deriv=1)
        ctx.save_for_backward(torch.from_numpy(np.vstack([by_density, 2 * by_sigma * values[1:]])).to(fields))
        return fields.new_tensor((per_electron * values[0]).sum())

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        return grad * ctx.saved_tensors[0], None


def exchange_correlation(functional: str, shape: Shape, waves: Waves) -> Callable[[Tensor], Tensor]:
    """Integrates on a mesh of its own: a GGA has much shorter waves than the density it is made from."""
    derivatives = torch.cat([torch.ones_like(waves.squares)[None], 1j * waves.vectors])
    element = waves.geometry.volume / math.prod(shape)
    return lambda density: (
        element * Libxc.apply(waves.on_mesh(derivatives * density, shape).flatten(1), functional)
    )
