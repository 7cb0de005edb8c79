"""The part of E_δ that depends on the positions alone, and so leaves the bands as they are.

A small equivariant network: each atom's neighbours are expanded in e3nn's irreducible representations, and
tensor products of those give invariants of up to four bodies. e3nn supplies the coupling tensors when a
network is made. They are stored with its weights, because importing e3nn takes as long as a small SCF.
"""

import itertools
import math

import torch
from torch import Tensor, nn

from deltaks.model.description import Network

ENERGY_UNIT = 2e-4  # hartree; makes weights of order one give corrections of the usual size


def _paths(lmax: int) -> list[tuple[int, ...]]:
    """The triples of angular momenta that couple to an even scalar."""
    triples = itertools.combinations_with_replacement(range(1, lmax + 1), 3)
    return [ls for ls in triples if sum(ls) % 2 == 0 and ls[2] <= ls[0] + ls[1]]


class Geometric(nn.Module):
    offsets: Tensor

    def __init__(self, elements: int, size: Network) -> None:
        """Zero everywhere, until weights are loaded or `initialise` is called."""
        super().__init__()
        self.size, self.paths = size, _paths(size.lmax)
        orders, channels = size.lmax + 1, size.channels
        invariants = channels * (1 + orders + len(self.paths))

        def per_element(*shape: int) -> nn.Parameter:
            """Row 0 is shared by all elements, and each further row is one element's deviation from it."""
            return nn.Parameter(torch.zeros(1 + elements, *shape, dtype=torch.float64))

        self.pair = per_element(1 + elements, size.radial)
        self.embedding = per_element(size.radial, orders, channels)
        self.mixing = per_element(orders, channels, channels)
        self.hidden = per_element(invariants, size.hidden)
        self.readout = per_element(invariants + size.hidden)
        self.register_buffer("offsets", torch.zeros(elements, dtype=torch.float64))
        for ls in self.paths:
            self.register_buffer(self._name(ls), torch.zeros([2 * l + 1 for l in ls], dtype=torch.float64))

    @staticmethod
    def _name(ls: tuple[int, ...]) -> str:
        return "coupling_" + "_".join(map(str, ls))

    def couple(self) -> None:
        from e3nn import o3

        for ls in self.paths:
            self.get_buffer(self._name(ls)).copy_(o3.wigner_3j(*ls, dtype=torch.float64))

    def initialise(self, generator: torch.Generator) -> None:
        self.couple()
        for weights in self.embedding, self.mixing, self.hidden:
            weights.normal_(0, 0.2, generator=generator)
        for zeros in self.pair, self.readout, self.offsets:
            zeros.zero_()

    def harmonics(self, directions: Tensor) -> list[Tensor]:
        """e3nn's spherical harmonics of unit vectors, of norm 1, each from the last by a tensor product."""
        values = [torch.ones_like(directions[:, :1]), directions]
        for l in range(2, self.size.lmax + 1):
            coupling = self.get_buffer(self._name((1, l - 1, l))).flatten(0, 1)
            scale = math.sqrt((2 * l + 1) * (2 * l - 1) / l)
            values.append((directions[:, :, None] * values[-1][:, None]).flatten(1) @ coupling * scale)
        return values

    def edge_features(self, vectors: Tensor) -> tuple[Tensor, Tensor]:
        """Radial functions (edge, radial), which vanish smoothly at the cutoff, and harmonics (edge, lm)."""
        size, r = self.size, vectors.norm(dim=1, keepdim=True)
        x = (r - size.start) / (size.cutoff - size.start)
        place = (r / size.start).log() / math.log(size.cutoff / size.start) if size.logarithmic else x
        centres = torch.arange(size.radial, device=r.device)
        radial = torch.exp(-((place * size.radial - centres) ** 2) / 2) * (1 - x.clamp(0, 1) ** 2) ** 2
        return radial, torch.cat(self.harmonics(vectors / r), 1)

    def surroundings(self, vectors: Tensor, centres: Tensor, others: Tensor, atoms: int) -> Tensor:
        """(atom, neighbours' element, radial, lm), from edges and the element at each one's far end."""
        radial, harmonics = self.edge_features(vectors)
        sums = radial.new_zeros(atoms * len(self.offsets), radial.shape[1], harmonics.shape[1])
        sums = sums.index_add(
            0, centres * len(self.offsets) + others, radial[:, :, None] * harmonics[:, None]
        )
        return sums.unflatten(0, (atoms, -1))

    def atomic_energies(self, surroundings: Tensor, kinds: Tensor) -> Tensor:
        """Without the offsets."""

        def own(weights: Tensor) -> Tensor:
            return weights[0] + weights[1:]

        pair = own(own(self.pair).transpose(0, 1))
        pair = (pair + pair.transpose(0, 1))[kinds] * surroundings[..., 0]
        embedding, mixing = own(self.embedding).flatten(0, 1), own(self.mixing)[kinds]
        parts = surroundings.flatten(1, 2).split([2 * l + 1 for l in range(self.size.lmax + 1)], 2)
        first = [part.mT @ embedding[:, l] for l, part in enumerate(parts)]  # (atom, m, channel)
        second = [a @ mixing[:, l] for l, a in enumerate(first)]
        invariants = [first[0][:, 0], *((a * b).sum(1) for a, b in zip(first, second, strict=True))]
        for l1, l2, l3 in self.paths:
            product = (first[l1][:, :, None] * second[l2][:, None]).flatten(1, 2)
            coupled = self.get_buffer(self._name((l1, l2, l3))).flatten(0, 1).T @ product
            invariants.append((coupled * first[l3]).sum(1))
        features = torch.cat(invariants, 1)
        hidden = torch.tanh(features[:, None] @ own(self.hidden)[kinds])[:, 0]
        many = (torch.cat([features, hidden], 1) * own(self.readout)[kinds]).sum(1)
        return ENERGY_UNIT * (pair.sum((1, 2)) + many)

    def forward(self, vectors: Tensor, centres: Tensor, others: Tensor, kinds: Tensor) -> Tensor:
        """The energy in hartree. Edge e is `vectors[e]`, from atom `centres[e]` to one of `others[e]`."""
        surroundings = self.surroundings(vectors, centres, kinds[others], len(kinds))
        return (self.atomic_energies(surroundings, kinds) + self.offsets[kinds]).sum()
