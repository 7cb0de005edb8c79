"""Real spherical harmonics in PySCF's order, their triple products and their rotations."""

from functools import cache

import numpy as np
import torch
from pyscf.gto import cart2sph
from torch import Tensor


@cache
def _from_monomials(l: int) -> Tensor:
    return torch.tensor(cart2sph(l).T.copy())


def solid_harmonics(vectors: Tensor, lmax: int) -> list[Tensor]:
    """|r|^l Y_lm(r) for l = 0 … lmax. `vectors` is (3, …) and entry l is (2l + 1, …)."""
    x, y, z = vectors
    constant, linear = _from_monomials(0).item(), _from_monomials(1)[0, 0].item()
    harmonics, monomials = [vectors.new_full((1,) * vectors.ndim, constant), linear * vectors], vectors
    for l in range(2, lmax + 1):
        monomials = torch.cat([x * monomials, y * monomials[-l:], z * monomials[-1:]])
        harmonics.append(torch.tensordot(_from_monomials(l).to(vectors), monomials, 1))
    return harmonics[: lmax + 1]


@cache
def _quadrature(degree: int) -> tuple[Tensor, Tensor]:
    """Directions (3, point) and weights that integrate polynomials of this degree on the sphere."""
    z, weights = np.polynomial.legendre.leggauss(degree // 2 + 1)
    angle = 2 * np.pi * np.arange(degree + 1)[:, None] / (degree + 1)
    ring = np.sqrt(1 - z * z)
    points = np.stack(np.broadcast_arrays(ring * np.cos(angle), ring * np.sin(angle), z)).reshape(3, -1)
    return torch.tensor(points), torch.tensor(np.tile(weights, degree + 1) * 2 * np.pi / (degree + 1))


@cache
def gaunt(l1: int, l2: int, l3: int) -> Tensor:
    """∫ Y_l1 Y_l2 Y_l3 dΩ, of shape (2 l1 + 1, 2 l2 + 1, 2 l3 + 1)."""
    points, weights = _quadrature(l1 + l2 + l3)
    y = solid_harmonics(points, max(l1, l2, l3))
    return (y[l1][:, None] * y[l2] * weights) @ y[l3].expand(-1, len(weights)).T


def rotation_matrix(l: int, rotation: Tensor) -> Tensor:
    """D with Y_l(rotation · r) = D Y_l(r), for a proper or improper Cartesian rotation."""
    points, weights = _quadrature(2 * l)
    rotated, plain = solid_harmonics(rotation @ points, l)[l], solid_harmonics(points, l)[l]
    return (rotated * weights) @ plain.expand(-1, len(weights)).T
