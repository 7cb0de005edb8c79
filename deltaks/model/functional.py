"""A Δ-model: E_δ = electronic part + geometric part."""

import hashlib
import math
from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from deltaks.errors import InputError
from deltaks.model.deepks import DeePKS
from deltaks.model.description import Description
from deltaks.model.domain import LIMIT, Domain
from deltaks.model.electronic import Polynomial, populations
from deltaks.model.geometric import Geometric
from deltaks.model.uncertainty import Uncertainty


class DeltaModel(nn.Module):
    def __init__(self, description: Description) -> None:
        super().__init__()
        self.description = description
        elements, projectors = len(description.elements), description.projectors
        self.electronic: Polynomial | DeePKS = Polynomial(elements, projectors, description.cross)
        if description.architecture == "deepks":
            self.electronic = DeePKS(projectors)
        self.geometric = Geometric(elements, description.network)
        self.domain = Domain(elements, (projectors.lmax + 1) * math.comb(len(projectors.exponents) + 1, 2))
        self.uncertainty = None
        if description.samples:
            self.uncertainty = Uncertainty(description.samples, elements, self.electronic.features)
        self.requires_grad_(False)

    def digest(self) -> str:
        """A hash of the weights, by which results name their model."""
        weights = b"".join(tensor.cpu().numpy().tobytes() for tensor in self.state_dict().values())
        edition = b"%d" % self.description.corrections if self.description.corrections else b""
        return hashlib.sha256(weights + edition).hexdigest()[:12]

    def check_elements(self, symbols: Iterable[str]) -> None:
        known = self.description.elements
        if unseen := sorted(set(symbols) - set(known)):
            raise InputError(
                f"the model never saw {', '.join(unseen)} (it knows {', '.join(known)}): "
                "use method pbe or hse06, or train a model"
            )

    def check(self, fingerprints: Mapping[str, str]) -> None:
        """Refuses an element, basis or pseudopotential that the model was not trained with."""
        self.check_elements(fingerprints)
        trained = self.description
        if other := [
            symbol for symbol, value in fingerprints.items() if trained.fingerprints[symbol] != value
        ]:
            names = (name if isinstance(name, str) else "its own" for name in (trained.basis, trained.pseudo))
            raise InputError(
                "the model was trained with basis {} and pseudo {}, ".format(*names)
                + f"and those of {', '.join(other)} differ: leave them unset, or use deltaks.build_cell"
            )

    def distances(self, density: Tensor, kinds: Tensor) -> Tensor:
        """How far out in the domain each atom's projected density matrix is."""
        return self.domain(populations(density, self.description.projectors), kinds)

    def check_bonding(self, density: Tensor, kinds: Tensor) -> None:
        """Refuses projected density matrices that are unlike any that the model was trained on."""
        distances = self.distances(density, kinds)
        if distances[atom := int(distances.argmax())] > LIMIT:
            raise InputError(
                f"the bonding of atom {atom + 1} ({self.description.elements[kinds[atom]]}) is "
                f"{distances[atom]:.1f} times as far out as any that the model was trained on: "
                "use method hse06, train on such structures, or set extrapolate to accept an unknown error"
            )

    def kinds(self, symbols: Iterable[str]) -> Tensor:
        indices = [self.description.elements.index(symbol) for symbol in symbols]
        return torch.tensor(indices, device=self.geometric.offsets.device)
