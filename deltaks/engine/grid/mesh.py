"""Uniform meshes of the cell and their wave vectors."""

import math
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from deltaks.engine.lattice.geometry import Geometry

Shape = tuple[int, ...]


def _is_fast(n: int) -> bool:
    return (2**12 * 3**6 * 5**3 * 7) % n == 0


def mesh_shape(lattice: np.ndarray, cutoff: float) -> Shape:
    """The smallest mesh with quick FFTs that holds waves of kinetic energy up to `cutoff`."""
    least = np.ceil(math.sqrt(2 * cutoff) * np.linalg.norm(lattice, axis=1) / math.pi - 1e-6).astype(int)
    return tuple(next((n for n in range(max(low, 5), 2 * low + 5) if _is_fast(n)), int(low)) for low in least)


@dataclass(frozen=True, eq=False)
class Waves:
    """The half space of wave vectors that `torch.fft.rfftn` gives for a mesh."""

    geometry: Geometry
    shape: Shape

    @cached_property
    def axes(self) -> list[Tensor]:
        """Integer frequencies along each axis."""
        first, second, third = self.shape
        axes = np.fft.fftfreq(first) * first, np.fft.fftfreq(second) * second, np.arange(third // 2 + 1.0)
        return [self.geometry.tensor(np.rint(axis)) for axis in axes]

    @cached_property
    def vectors(self) -> Tensor:
        """(3, *half shape)."""
        (i, j, k), (a, b, c) = self.axes, self.geometry.reciprocal[:, :, None, None, None]
        return a * i[:, None, None] + b * j[:, None] + c * k

    @cached_property
    def squares(self) -> Tensor:
        return self.vectors.square().sum(0)

    @cached_property
    def weights(self) -> Tensor:
        """How many waves each one stands for: 2, or 1 in the plane k = 0, or 0 at a Nyquist frequency."""
        i, j, k = ((2 * axis.abs() < n).double() for axis, n in zip(self.axes, self.shape, strict=True))
        return i[:, None, None] * j[:, None] * (k * (1 + (self.axes[2] > 0)))

    @cached_property
    def coulomb(self) -> Tensor:
        """4π/G², and 0 at G = 0."""
        return 4 * math.pi * (self.squares > 0) / self.squares.clamp(min=1e-12)

    def dot(self, first: Tensor, second: Tensor) -> Tensor:
        """Σ_G conj(first) second over the whole space, for the transforms of two real fields."""
        return (self.weights * (first.conj() * second).real).sum()

    def structure_factor(self, strengths: Tensor, atoms: Tensor | slice = slice(None)) -> Tensor:
        """Σ_atoms strength · exp(−iG·r), from the phases along each axis."""
        x, y, z = (
            torch.exp(-2j * math.pi * axis[:, None] * coordinate)
            for axis, coordinate in zip(self.axes, self.geometry.fractional[atoms].T, strict=True)
        )
        return (x[:, None] * (y * strengths)) @ z.T

    def gaussians(self, heights: np.ndarray, width: float) -> Tensor:
        """The coefficients of a Gaussian on each atom."""
        atoms = self.geometry.tensor(np.flatnonzero(heights))
        shape = (2 * math.pi * width**2) ** 1.5 * torch.exp(-self.squares * width**2 / 2)
        return (
            shape * self.structure_factor(self.geometry.tensor(heights)[atoms], atoms) / self.geometry.volume
        )

    def structure_factor_of(self, chosen: np.ndarray) -> Tensor:
        """Of the atoms in a mask."""
        atoms = self.geometry.tensor(np.flatnonzero(chosen))
        return self.structure_factor(torch.ones_like(atoms), atoms)


def resized(coefficients: Tensor, old: Shape, new: Shape) -> Tensor:
    """The waves of one mesh on another: those that either cannot hold, or has at its Nyquist, are zero."""
    i, j, k = ((min(a, b) + 1) // 2 for a, b in zip(old, new, strict=True))
    result = coefficients.new_zeros(new[0], new[1], new[2] // 2 + 1)
    for rows, columns in product((slice(i), slice(1 - i, None)), (slice(j), slice(1 - j, None))):
        result[rows, columns, :k] = coefficients[rows, columns, :k]
    return result
