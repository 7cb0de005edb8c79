"""The part of E_δ that depends on the density matrix, and so moves the bands.

It is a polynomial in each atom's projected density matrix, with coefficients for each element.
"""

from itertools import permutations

import torch
from torch import Tensor, nn

from deltaks.model.description import Projectors


def spans(projectors: Projectors) -> list[slice]:
    """Where each l lies among an atom's projectors."""
    radial = len(projectors.exponents)
    return [slice(radial * l**2, radial * (l + 1) ** 2) for l in range(projectors.lmax + 1)]


def traced(matrix: Tensor, radial: int) -> Tensor:
    """The trace over m of one l's symmetric block, for each pair of radial functions."""
    rows, columns = torch.triu_indices(radial, radial, device=matrix.device)
    shells = matrix.unflatten(-1, (radial, -1)).unflatten(-3, (radial, -1))
    return shells.diagonal(dim1=-3, dim2=-1).sum(-1)[..., rows, columns]


def populations(density: Tensor, projectors: Projectors) -> Tensor:
    """The invariants that are linear in the projected density matrix."""
    density = (density + density.mT) / 2
    return torch.cat([traced(density[..., l, l], len(projectors.exponents)) for l in spans(projectors)], -1)


class Polynomial(nn.Module):
    """Its `terms` are traces of products of the matrix's blocks; docs/training.md lists them."""

    weights: Tensor

    def __init__(self, elements: int, projectors: Projectors, terms: tuple[str, ...]) -> None:
        super().__init__()
        self.projectors, self.terms, self.radial = projectors, terms, len(projectors.exponents)
        self.spans = spans(projectors)
        self.features = self.invariants(torch.zeros((self.spans[-1].stop,) * 2)).shape[-1]
        self.register_buffer("weights", torch.zeros(elements, self.features, dtype=torch.float64))

    def _pairs(self) -> list[tuple[slice, slice]]:
        return [(l, l) for l in self.spans] + list(permutations(self.spans, 2)) * ("cross" in self.terms)

    def _diagonal(self, linear: Tensor) -> Tensor:
        rows, columns = torch.triu_indices(self.radial, self.radial)
        return linear[..., (rows == columns).repeat(len(self.spans)).nonzero()[:, 0].tolist()]

    def invariants(self, density: Tensor) -> Tensor:
        """(…, feature), from (…, projector, projector)."""
        density = (density + density.mT) / 2
        matrices = [density[..., l, k] @ density[..., k, l] for l, k in self._pairs()]
        if "cubic" in self.terms:
            matrices += [square @ density[..., l, l] for square, l in zip(matrices, self.spans, strict=False)]
        parts = [populations(density, self.projectors), *(traced(matrix, self.radial) for matrix in matrices)]
        if "products" in self.terms:
            shells = self._diagonal(parts[0])
            rows, columns = torch.triu_indices(*shells.shape[-1:] * 2, device=density.device)
            parts.append(shells[..., rows] * shells[..., columns] / 2)
        return torch.cat(parts, -1)

    def slopes(self, density: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """(atom, column, feature): the invariants' derivatives along u vᵀ, for (atom, projector, column)."""
        rows, columns = torch.triu_indices(self.radial, self.radial, device=density.device)

        def trace(x: Tensor, y: Tensor) -> Tensor:
            x, y = x.unflatten(1, (self.radial, 1, -1)), y.unflatten(1, (1, self.radial, -1))
            full = (x * y).sum(3)
            return (full[:, rows, columns] + full[:, columns, rows]).mT / 2

        parts = [trace(u[:, l], v[:, l]) for l in self.spans]
        shells = self._diagonal(torch.cat(parts, -1))
        for l, k in self._pairs():
            block = density[:, l, k]
            parts.append(trace(u[:, l], block @ v[:, k]) + trace(v[:, l], block @ u[:, k]))
        for l in self.spans * ("cubic" in self.terms):
            block = density[:, l, l]
            du, dv = block @ u[:, l], block @ v[:, l]
            parts.append(trace(u[:, l], block @ dv) + trace(v[:, l], block @ du) + trace(du, dv))
        if "products" in self.terms:
            values = self._diagonal(populations(density, self.projectors))[:, None]
            i, j = torch.triu_indices(*values.shape[-1:] * 2, device=density.device)
            parts.append((values[..., i] * shells[..., j] + shells[..., i] * values[..., j]) / 2)
        return torch.cat(parts, -1)

    def atomic_energies(self, invariants: Tensor, kinds: Tensor) -> Tensor:
        return (self.weights[kinds] * invariants).sum(-1)

    def forward(self, density: Tensor, kinds: Tensor) -> Tensor:
        """The energy in hartree, from (atom, projector, projector) and each atom's element."""
        return self.atomic_energies(self.invariants(density), kinds).sum()
