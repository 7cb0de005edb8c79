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
from deltaks.terms.spin_correlation import correlation

# The energy density over ρ^(4/3) is a bicubic in each cell of a table in ln ρ and t = s / (1 + s), where s is
# the reduced gradient. HSE06's energy has a small step at s = 1, which lies between two cells.
LOWEST, HIGHEST, DENSITY_CELLS, GRADIENT_CELLS = math.log(1e-9), math.log(1e2), 40, 48
UNIT_GRADIENT = 2 * (3 * math.pi**2) ** (1 / 3)
CHUNK = 12_288
EXCHANGE_OF = {"PBE": "GGA_X_PBE,"}  # any other functional here is exchange alone, which scales with spin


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


def _sum_over(functional: str, fields: Tensor) -> Tensor:
    """The energy density's sum over (channel, 4, point). Leaves each channel's derivatives in `fields`."""
    given, total = fields.clone(), fields.new_zeros((), dtype=torch.float64)
    correlated = len(fields) > 1 and functional in EXCHANGE_OF
    table = _table(EXCHANGE_OF[functional] if correlated else functional, fields.device)
    for own, derivatives in zip(given, fields, strict=True):
        total += energy_density(table, own, derivatives).sum(dtype=torch.float64) / len(fields)
    if correlated:
        with torch.enable_grad():
            energy = correlation(given.requires_grad_()).sum(dtype=torch.float64)
            fields.add_(torch.autograd.grad(energy, given)[0], alpha=2)
        total += energy.detach()
    return total


class Integral(torch.autograd.Function):
    """The mean of a GGA's energy density over a mesh, from the Fourier coefficients of (ρ, ∇ρ)."""

    @staticmethod
    def forward(
        ctx: Any, density: Tensor, gradient: Tensor, waves: Waves, shape: Shape, functional: str
    ) -> Tensor:
        fields = torch.empty(len(density), 4, *shape, device=density.device)
        for channel, own, slopes in zip(fields, density, gradient, strict=True):
            for field, part in zip(channel, [own, *slopes], strict=True):
                field.copy_(torch.fft.irfftn(resized(part, waves.shape, shape), shape, norm="forward"))
        parts = fields.flatten(2).split(batch_size(density.device, CHUNK, 256), 2)
        ctx.derivatives, ctx.waves, ctx.shape = fields, waves, shape
        return torch.stack([_sum_over(functional, part) for part in parts]).sum() / math.prod(shape)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        parts = [
            resized(torch.fft.rfftn(d, norm="forward"), ctx.shape, ctx.waves.shape)
            for d in ctx.derivatives.flatten(0, 1)
        ]
        total = torch.stack(parts).unflatten(0, (-1, 4))
        total.mul_((grad / len(total) * ctx.waves.weights.detach()).float())
        return total[:, 0].to(torch.complex128), total[:, 1:], None, None, None


def exchange_correlation(functional: str, shape: Shape, waves: Waves) -> Callable[[Tensor], Tensor]:
    """Integrates on a mesh of its own: a GGA has much shorter waves than the density it is made from."""
    derivative, volume = 1j * waves.vectors.float(), waves.geometry.volume

    def energy(density: Tensor) -> Tensor:
        # Rounding the density's few large coefficients to single precision would show in finite differences.
        gradient = derivative * density.to(torch.complex64)[:, None]
        return volume * Integral.apply(density, gradient, waves, shape, functional)

    return energy
