"""The part of E_δ that depends on the density matrix, and so moves the bands.

It is a quadratic polynomial in each atom's projected density matrix, with coefficients for each element.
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
    """Linear in traces over m: of each l block, of its square and, with `cross`, of those between two l."""

    weights: Tensor

    def __init__(self, elements: int, projectors: Projectors, cross: bool) -> None:
        super().__init__()
        self.projectors, self.radial, self.spans = projectors, len(projectors.exponents), spans(projectors)
        self.blocks = [(l, l) for l in self.spans] + list(permutations(self.spans, 2)) * cross
        self.features = (len(self.spans) + len(self.blocks)) * self.radial * (self.radial + 1) // 2
        self.register_buffer("weights", torch.zeros(elements, self.features, dtype=torch.float64))

    def invariants(self, density: Tensor) -> Tensor:
        """(…, feature), from (…, projector, projector)."""
        density = (density + density.mT) / 2
        squares = (traced(density[..., l, k] @ density[..., k, l], self.radial) for l, k in self.blocks)
        return torch.cat([populations(density, self.projectors), *squares], -1)

    def slopes(self, density: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """(atom, column, feature): the invariants' derivatives along u vᵀ, for (atom, projector, column)."""
        rows, columns = torch.triu_indices(self.radial, self.radial, device=density.device)

        def trace(x: Tensor, y: Tensor) -> Tensor:
            full = (x.unflatten(1, (self.radial, 1, -1)) * y.unflatten(1, (1, self.radial, -1))).sum(3)
            return (full[:, rows, columns] + full[:, columns, rows]).mT / 2

        parts = [trace(u[:, l], v[:, l]) for l in self.spans]
        for l, k in self.blocks:
            parts.append(
                trace(u[:, l], density[:, l, k] @ v[:, k]) + trace(v[:, l], density[:, l, k] @ u[:, k])
            )
        return torch.cat(parts, -1)

    def atomic_energies(self, invariants: Tensor, kinds: Tensor) -> Tensor:
        return (self.weights[kinds] * invariants).sum(-1)

    def forward(self, density: Tensor, kinds: Tensor) -> Tensor:
        """The energy in hartree, from (atom, projector, projector) and each atom's element."""
        return self.atomic_energies(self.invariants(density), kinds).sum()
