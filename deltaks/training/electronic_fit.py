"""Fits the polynomial. At fixed orbitals it is linear in its weights, so this is a ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from deltaks.training.equations import Equations

OUTLIER, REWEIGHTINGS = 9.0, 3  # a label is an outlier past this multiple of the median squared misfit
# Elements with like valence shells, whose weights are drawn towards each other's.
FAMILIES = (
    ("K", "Rb", "Cs"),
    ("Ge", "Sn", "Pb"),
    ("As", "Sb", "Bi"),
    ("Cl", "Br", "I"),
    ("Cu", "Ag"),
    ("Ga", "In", "Tl"),
)


@dataclass(frozen=True)
class Penalties:
    """Weights in the loss, relative to that of the squared band errors."""

    gap: float = 3.0  # the fundamental gap
    direct_gaps: float = 1.0  # the gap at each k
    energy: float = 30.0  # the energy per atom
    mixing: float = 0.01  # how far the operator would move the density
    roughness: float = 0.03  # how much the electronic energy differs between the atoms of an element
    shared: float = 5e-7  # weights that all elements share
    family: float = 5e-5  # a family's deviation from them
    own: float = 5e-5  # an element's deviation from those


def similarity(elements: Sequence[str], penalties: Penalties) -> np.ndarray:
    """The prior covariance of a weight between elements."""
    names = np.array([next((family[0] for family in FAMILIES if s in family), s) for s in elements])
    return (
        1 / penalties.shared
        + (names[:, None] == names) / penalties.family
        + np.eye(len(names)) / penalties.own
    )


class Ridge:
    """Solves for the `free` elements' changes from the weights `start`, and the sources' energy zeros."""

    def __init__(
        self, labels: Sequence[Equations], elements: Sequence[str], start: np.ndarray, free: np.ndarray,
        penalties: Penalties, device: str = "cpu",
    ) -> None:  # fmt: skip
        self.labels, self.start, self.free, self.penalties, self.device = (
            labels,
            start,
            free,
            penalties,
            device,
        )
        self.sources = sorted({label.source for label in labels})
        self.count = int(free.sum()) * start.shape[1]
        self.size = self.count + len(self.sources) * len(elements)
        self.places = np.full(start.shape, -1)
        self.places[free] = np.arange(self.count).reshape(-1, start.shape[1])
        precision = np.linalg.inv(similarity(elements, penalties))[free][:, free]
        self.prior = torch.block_diag(
            torch.kron(self._tensor(precision), self._tensor(np.eye(start.shape[1]))) + self._roughness(),
            self._tensor(1e-10 * np.eye(self.size - self.count)),
        )
        self.trust, self.gram = np.ones(len(labels)), self.prior.new_zeros(self.size + 1, self.size + 1)
        for label in labels:
            self._add(self.gram, label, 1.0, 1.0)

    def _tensor(self, values: np.ndarray) -> Tensor:
        return torch.as_tensor(np.ascontiguousarray(values), device=self.device)

    def _roughness(self) -> Tensor:
        """Bands leave the energy's changes with the geometry free, and the geometric part must undo them."""
        kinds, invariants = map(np.concatenate, zip(*(label.atoms for label in self.labels), strict=True))
        groups = (self._tensor(invariants[kinds == kind]) for kind in np.flatnonzero(self.free))
        centred = (group - group.mean(0) for group in groups)
        return self.penalties.roughness * torch.block_diag(*(group.T @ group for group in centred))

    def _fitted(self, label: Equations) -> np.ndarray:
        parts = (
            (label.bands, 1),
            (label.gap, self.penalties.gap),
            (label.direct_gaps, self.penalties.direct_gaps),
        )
        return np.vstack([rows * weight**0.5 for rows, weight in parts])

    def _add(self, gram: Tensor, label: Equations, trust: float, mixing: float) -> None:
        """Adds a label's loss, with these factors on what it says of the target and on its mixing."""
        rows = [self._fitted(label), label.mixing[: None if mixing else 0] * self.penalties.mixing**0.5]
        factors = np.repeat([trust, mixing, trust * self.penalties.energy], [*map(len, rows), 1])
        rows.append(np.append(label.invariants, np.nan_to_num(label.energy))[None])
        factors[-1] *= np.isfinite(label.energy)
        matrix, places = np.vstack(rows), self.places[label.kinds].ravel()
        zeros = np.zeros((len(matrix), len(label.kinds)))
        zeros[-1] = label.shares
        matrix = np.column_stack([matrix[:, :-1][:, places >= 0], zeros, label.at(matrix, self.start)])
        offsets = self.count + self.sources.index(label.source) * len(self.start) + label.kinds
        places = self._tensor(np.concatenate([places[places >= 0], offsets, [self.size]]))
        gram[places[:, None], places] += self._tensor(matrix * factors[:, None]).T @ self._tensor(matrix)

    def solve(self, without: Sequence[int] = ()) -> tuple[np.ndarray, Tensor]:
        """The weights (element, feature) and the Cholesky factor of their precision, some labels left out."""
        gram = self.gram.clone()
        for index in without:
            self._add(gram, self.labels[index], -self.trust[index], -1.0)
        factor = torch.linalg.cholesky(gram[:-1, :-1] + self.prior)
        change = torch.cholesky_solve(-gram[:-1, -1:], factor)[: self.count]
        return self.start + self._spread(change)[0], factor

    def _spread(self, columns: Tensor) -> np.ndarray:
        changes = np.zeros((columns.shape[1], *self.start.shape))
        changes[:, self.free] = columns.T.cpu().numpy().reshape(len(changes), -1, self.start.shape[1])
        return changes

    def samples(self, factor: Tensor, count: int) -> np.ndarray:
        """Changes of the weights (sample, element, feature), drawn from the posterior for unit noise."""
        noise = self._tensor(np.random.default_rng(0).normal(size=(self.size, count)))
        return self._spread(torch.linalg.solve_triangular(factor.T, noise, upper=True)[: self.count])

    def fit(self) -> tuple[np.ndarray, Tensor]:
        """As `solve`, but with less weight on labels that fit far worse than most.

        Where PBE orders two bands otherwise than HSE06, a label's equations are wrong until the model has put
        the order right.
        """
        for _ in range(REWEIGHTINGS):
            weights, _ = self.solve()
            misfits = np.array([np.square(e.at(self._fitted(e), weights)).sum() for e in self.labels])
            usual = np.median(misfits[misfits > 0]) if misfits.any() else 1.0
            trust = OUTLIER * usual / misfits.clip(min=OUTLIER * usual)
            for index in np.flatnonzero(trust != self.trust).tolist():
                self._add(self.gram, self.labels[index], trust[index] - self.trust[index], 0.0)
            self.trust = trust
        return self.solve()
