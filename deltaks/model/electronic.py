"""The part of E_δ that depends on the density matrix, and so moves the bands.

It is a quadratic polynomial in each atom's projected density matrix, with coefficients for each element.
"""

import torch
from torch import Tensor, nn

from deltaks.model.description import Projectors


class Electronic(nn.Module):
    weights: Tensor

    def __init__(self, elements: int, projectors: Projectors) -> None:
        super().__init__()
        self.radial, self.lmax = len(projectors.exponents), projectors.lmax
        self.features = (self.lmax + 1) * self.radial * (self.radial + 1)
        self.register_buffer("weights", torch.zeros(elements, self.features, dtype=torch.float64))

    def invariants(self, density: Tensor) -> Tensor:
        """Traces over m of each l block of (…, projector, projector), then of each block's square."""
        rows, columns = torch.triu_indices(self.radial, self.radial, device=density.device)
        linear: list[Tensor] = []
        quadratic: list[Tensor] = []
        for l in range(self.lmax + 1):
            span = slice(self.radial * l**2, self.radial * (l + 1) ** 2)
            block = density[..., span, span]
            block = (block + block.mT) / 2
            for features, matrix in (linear, block), (quadratic, block @ block):
                shells = matrix.unflatten(-1, (self.radial, -1)).unflatten(-3, (self.radial, -1))
                features.append(shells.diagonal(dim1=-3, dim2=-1).sum(-1)[..., rows, columns])
        return torch.cat(linear + quadratic, -1)

    def populations(self, density: Tensor) -> Tensor:
        """The invariants that are linear in the density matrix."""
        return self.invariants(density)[..., : self.features // 2]

    def forward(self, density: Tensor, kinds: Tensor) -> Tensor:
        """The energy in hartree, from (atom, projector, projector) and each atom's element."""
        return (self.weights[kinds] * self.invariants(density)).sum()
