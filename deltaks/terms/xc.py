"""Semilocal exchange and correlation, E = ∫ e(n, |∇n|²): libxc's functionals, tabulated for torch.

PBE is that of Perdew, Burke and Ernzerhof, Phys. Rev. Lett. 77, 3865 (1996).
"""

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import numpy as np
import torch
from pyscf.dft import libxc
from torch import Tensor

from deltaks.engine.basis.splines import cubic
from deltaks.engine.grid.mesh import Shape, Waves, resized
from deltaks.engine.grid.sites import batch_size

# The energy density over ρ^(4/3) is a bicubic in each cell of a table in ln ρ and t = s / (1 + s), where s is
# the reduced gradient. HSE06's energy has a small step at s = 1, which lies between two cells.
LOWEST, HIGHEST, DENSITY_CELLS, GRADIENT_CELLS = math.log(1e-9), math.log(1e2), 40, 48
UNIT_GRADIENT = 2 * (3 * math.pi**2) ** (1 / 3)
CHUNK = 12_288


@cache
def _table(functional: str, device: torch.device) -> Tensor:
    """(power of t × power of ln ρ, cell), in coordinates that run from 0 to 1 in each cell."""
    nodes = (1 - np.cos(np.pi * (np.arange(4) + 0.5) / 4)) / 2
    x, t = ((np.arange(n)[:, None] + nodes).ravel() / n for n in (DENSITY_CELLS, GRADIENT_CELLS))
    density = np.exp(LOWEST + x * (HIGHEST - LOWEST))[:, None]
    fields = np.zeros((4, len(x), len(t)))
    fields[0], fields[1] = density, UNIT_GRADIENT * density ** (4 / 3) * t / (1 - t)
    values = libxc.eval_xc(functional, fields.reshape(4, -1), deriv=0)[0].reshape(len(x), -1) / np.cbrt(
        density
    )
    fit, values = np.linalg.inv(np.vander(nodes, increasing=True)), values.reshape(DENSITY_CELLS, 4, -1, 4)
    table = np.einsum("pa,qb,iajb->qpij", fit, fit, values, optimize=True).reshape(16, -1)
    return torch.tensor(np.ascontiguousarray(table), dtype=torch.float32, device=device)


def energy_density(table: Tensor, fields: Tensor, derivatives: Tensor) -> Tensor:
    """At points with (ρ, ∇ρ) = `fields`. Writes its derivatives with respect to those."""
    density, gradient = fields[0].clamp(min=math.exp(LOWEST)), fields[1:]
    logarithm, slope = density.log(), gradient.square().sum(0).add_(1e-36).sqrt_()
    root = (logarithm / 3).exp_()
    t = slope / torch.addcmul(slope, density, root, value=UNIT_GRADIENT)
    x, y = (logarithm - LOWEST).mul_(DENSITY_CELLS / (HIGHEST - LOWEST)), t * GRADIENT_CELLS
    row, column = x.floor().clamp_(0, DENSITY_CELLS - 1), y.floor().clamp_(max=GRADIENT_CELLS - 1)
    cell = torch.add(column, row, alpha=GRADIENT_CELLS).nan_to_num_().long()
    values, slopes = cubic(table.index_select(1, cell).view(4, 4, -1), y.sub_(column))
    (value, by_x), by_t = cubic(values, x.sub_(row)), cubic(slopes, x, slope=False)[0].mul_(1 - t)
    root *= fields[0] > math.exp(LOWEST)
    by_x.mul_(DENSITY_CELLS / (HIGHEST - LOWEST)).add_(value, alpha=4 / 3)
    torch.mul(by_x.addcmul_(by_t, t, value=-4 / 3 * GRADIENT_CELLS), root, out=derivatives[0])
    by_slope = by_t.mul_(1 - t).mul_(root.sign()).mul_(GRADIENT_CELLS / UNIT_GRADIENT)
    torch.mul(gradient, by_slope.div_(slope), out=derivatives[1:])
    return value.mul_(density).mul_(root)


class Integral(torch.autograd.Function):
    """The mean of a GGA's energy density over a mesh, from the Fourier coefficients of (ρ, ∇ρ)."""

    @staticmethod
    def forward(
        ctx: Any, density: Tensor, gradient: Tensor, waves: Waves, shape: Shape, functional: str
    ) -> Tensor:
        device, count = density.device, math.prod(shape)
        fields = torch.empty(4, *shape, device=device)
        for field, part in zip(fields, [density, *gradient], strict=True):
            field.copy_(torch.fft.irfftn(resized(part, waves.shape, shape), shape, norm="forward"))
        total, table = torch.zeros((), dtype=torch.float64, device=device), _table(functional, device)
        for part in fields.view(4, -1).split(batch_size(device, CHUNK, 256), 1):
            total += energy_density(table, part.clone(), part).sum(dtype=torch.float64)
        ctx.derivatives, ctx.waves, ctx.shape = fields, waves, shape
        return total / count

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        parts = [
            resized(torch.fft.rfftn(d, norm="forward"), ctx.shape, ctx.waves.shape) for d in ctx.derivatives
        ]
        total = torch.stack(parts).mul_((grad * ctx.waves.weights.detach()).float())
        return total[0].to(torch.complex128), total[1:], None, None, None


def exchange_correlation(functional: str, shape: Shape, waves: Waves) -> Callable[[Tensor], Tensor]:
    """Integrates on a mesh of its own: a GGA has much shorter waves than the density it is made from."""
    derivative, volume = 1j * waves.vectors.float(), waves.geometry.volume
    # Rounding the density's few large coefficients to single precision would show in finite differences.
    return lambda density: (
        volume * Integral.apply(density, derivative * density.to(torch.complex64), waves, shape, functional)
    )
