"""The papers' neural networks, as torch modules from a row of named descriptors to one number."""

from collections.abc import Callable, Sequence
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor, nn


def _dense(widths: Sequence[int], activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])


def mlp(names: Sequence[str]) -> nn.Module:
    """Three hidden layers, with batch normalisation and dropout."""
    layers: list[nn.Module] = []
    for before, after in pairwise((len(names), 256, 128, 64)):
        layers += [nn.Linear(before, after), nn.BatchNorm1d(after), nn.ReLU(), nn.Dropout(0.02)]
    return nn.Sequential(*layers, nn.Linear(64, 1))


def elemnet(names: Sequence[str]) -> nn.Module:
    """ElemNet's 17 tapering layers, at a quarter of its width to suit thousands of rows."""
    network = _dense((len(names), *[256] * 4, *[128] * 3, *[64] * 3, *[32] * 3, 16, 16, 8, 1))
    for layer in list(network)[::2]:  # torch's default lets the signal die out over this depth
        nn.init.kaiming_normal_(layer.get_parameter("weight"), nonlinearity="relu")
    return network


class Residual(nn.Module):
    """ResNet-MLP: three dense blocks, each added to its own input."""

    def __init__(self, names: Sequence[str], width: int = 64) -> None:
        super().__init__()
        self.embed, self.head = nn.Linear(len(names), width), nn.Linear(width, 1)
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.LayerNorm(width), _dense((width,) * 3), nn.Dropout(0.1)) for _ in range(3)
        )

    def forward(self, x: Tensor) -> Tensor:
        x = self.embed(x)
        for block in self.blocks:
            x = x + block(x)
        return self.head(x)


class Convolutional(nn.Module):
    """Three convolutions and four dense layers, over the descriptors as a matrix of 12 rows."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.padding = -len(names) % 12
        pairs = pairwise((1, 8, 16, 16))
        self.filters = nn.Sequential(
            *(x for pair in pairs for x in (nn.Conv2d(*pair, 3, padding=1), nn.ReLU()))
        )
        self.head = _dense((16 * (len(names) + self.padding), 128, 64, 32, 1))

    def forward(self, x: Tensor) -> Tensor:
        matrix = nn.functional.pad(x, (0, self.padding)).view(len(x), 1, 12, -1)
        return self.head(self.filters(matrix).flatten(1))


class SiteTransformer(nn.Module):
    """Self-attention over one token per site, and one for the descriptors that belong to none."""

    def __init__(self, names: Sequence[str], width: int = 48) -> None:
        super().__init__()
        sites = [name.split()[0] if name.split()[0] in ("A", "B1", "B2", "X") else "" for name in names]
        self.groups = [[i for i, site in enumerate(sites) if site == token] for token in sorted(set(sites))]
        self.embed = nn.ModuleList(nn.Linear(len(group), width) for group in self.groups)
        layer = nn.TransformerEncoderLayer(
            width, 4, 2 * width, dropout=0.0, batch_first=True, norm_first=True
        )
        self.encoder = nn.TransformerEncoder(layer, 2, enable_nested_tensor=False)
        self.head = _dense((width, width, 1))

    def forward(self, x: Tensor) -> Tensor:
        tokens = [embed(x[:, group]) for embed, group in zip(self.embed, self.groups, strict=True)]
        return self.head(self.encoder(torch.stack(tokens, dim=1)).mean(dim=1))


class PhysicsInformed(nn.Module):
    """Formation energy and hull distance, with the energy of the decomposition products beside them."""

    def __init__(self, names: Sequence[str]) -> None:
        super().__init__()
        self.body = _dense((len(names), 128, 128, 64, 2), nn.SiLU)
        self.products = _dense((len(names), 32, 1), nn.SiLU)
        sign = {"A": 1.0, "B1": 1.0, "B2": 1.0, "X": -1.0}
        self.slopes = [sign.get(name.removesuffix(" electronegativity"), 0.0) for name in names]

    def forward(self, x: Tensor) -> Tensor:
        return self.body(x)

    def violation(self, x: Tensor, zero: float) -> Tensor:
        """The three constraints, where `zero` is the elements' energy in the output's units.

        Monotonic: a more ionic compound is lower. Conserved: formation energy minus hull distance is the
        energy of the products. Stable: no hull distance is negative, and no products lie above the elements.
        """
        x = x.detach().requires_grad_()
        energy, above = self.body(x).T
        (slope,) = torch.autograd.grad(energy.sum(), x, create_graph=True)
        monotonic = (-slope * x.new_tensor(self.slopes)).relu().square().sum(dim=1)
        conserved = (energy - above - self.products(x)[:, 0]).square()
        stable = (-above).relu().square() + (energy - above - zero).relu().square()
        return (monotonic + conserved + stable).mean()


ARCHITECTURES: dict[str, Callable[[Sequence[str]], nn.Module]] = {
    "mlp": mlp,
    "resnet": Residual,
    "elemnet": elemnet,
    "cnn": Convolutional,
    "transformer": SiteTransformer,
    "pinn": PhysicsInformed,
}


def outputs(networks: Sequence[nn.Module], x: np.ndarray) -> np.ndarray:
    """(network, row), in standardised units."""
    with torch.no_grad():
        batches = torch.tensor(x, dtype=torch.float32).split(2048)
        return np.array(
            [torch.cat([net.eval()(b)[:, 0] for b in batches]).numpy() for net in networks], float
        )
