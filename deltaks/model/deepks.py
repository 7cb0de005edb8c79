"""The electronic part of DeePKS: one network for all elements, on the sorted eigenvalues of each shell."""

import torch
from torch import Tensor, nn

from deltaks.model.description import Projectors
from deltaks.model.electronic import spans

HIDDEN, LAYERS = 100, 3
BLUR = 0.04  # electrons
ENERGY_UNIT = 1e-2  # hartree


def blurred(values: Tensor) -> Tensor:
    """Close eigenvalues drawn together. Sorting alone has a kink where they cross, which stalls an SCF."""
    weights = torch.softmax(-(((values[..., None] - values[..., None, :]) / BLUR) ** 2), -1)
    return (weights * values[..., None, :]).sum(-1)


class DeePKS(nn.Module):
    centre: Tensor
    spread: Tensor

    def __init__(self, projectors: Projectors) -> None:
        """Zero everywhere, until it is trained."""
        super().__init__()
        self.radial, self.spans = len(projectors.exponents), spans(projectors)
        self.features = self.spans[-1].stop
        self.layers = nn.ModuleList(nn.Linear(n, HIDDEN) for n in [self.features] + [HIDDEN] * (LAYERS - 1))
        self.readout = nn.Parameter(torch.zeros(self.features + HIDDEN))
        self.register_buffer("centre", torch.zeros(self.features))
        self.register_buffer("spread", torch.ones(self.features))
        self.double()

    def _shells(self, density: Tensor) -> list[Tensor]:
        """(…, radial, m, m) for each l."""
        blocks = (density[..., l, l] + density[..., l, l].mT for l in self.spans)
        shells = (b.unflatten(-1, (self.radial, -1)).unflatten(-3, (self.radial, -1)) for b in blocks)
        return [shell.diagonal(dim1=-4, dim2=-2).movedim(-1, -3) / 2 for shell in shells]

    def invariants(self, density: Tensor) -> Tensor:
        return torch.cat(
            [blurred(torch.linalg.eigvalsh(shell)).flatten(-2) for shell in self._shells(density)], -1
        )

    def slopes(self, density: Tensor, u: Tensor, v: Tensor) -> Tensor:
        """As `Polynomial.slopes`."""
        parts = []
        for l, shell in zip(self.spans, self._shells(density), strict=True):
            values, axes = torch.linalg.eigh(shell)
            chain = torch.vmap(torch.vmap(torch.func.jacrev(blurred)))(values)
            left, right = (axes.mT @ x[:, l].unflatten(1, (self.radial, -1)) for x in (u, v))
            parts.append((chain @ (left * right)).flatten(1, 2))
        return torch.cat(parts, 1).mT

    def atomic_energies(self, invariants: Tensor, kinds: Tensor) -> Tensor:
        inputs = (invariants - self.centre) / self.spread
        hidden = nn.functional.gelu(self.layers[0](inputs))
        for layer in list(self.layers)[1:]:
            hidden = hidden + nn.functional.gelu(layer(hidden))
        return ENERGY_UNIT * torch.cat([inputs, hidden], -1) @ self.readout

    def forward(self, density: Tensor, kinds: Tensor) -> Tensor:
        return self.atomic_energies(self.invariants(density), kinds).sum()
