"""The one Gaussian process: a Matérn kernel with a length for each descriptor, and optional further terms.

Equations are those of Rasmussen and Williams, Gaussian Processes for Machine Learning (2006).
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from types import ModuleType
from typing import Any

import numpy as np

from deltaks.screening.learning.kernels import batches, matern, squared_distances
from deltaks.screening.learning.storage import part

NEW_SOURCE = -1


@dataclass(frozen=True)
class Prior:
    """Log-normal priors, which keep a fit to a few rows sane. Variances are in units of the target's.

    The terms are "shared" (the Matérn kernel), "noise", "slope" (a plane through all rows), and for each
    source of data, such as a paper or a lab, an "offset" and a "trend" (a Matérn kernel of its own).
    """

    variances: dict[str, float]
    lengths: np.ndarray
    smoothness: float = 1.5
    length_width: float = 1.0  # of the prior on a length's logarithm; that of a variance is 1
    reach: float = 5.0  # widths from its prior that a setting may go
    search_rows: int = 500


@part("Process")
@dataclass(frozen=True)
class Process:
    x: np.ndarray  # (row, descriptor), scaled to about [0, 1]
    y: np.ndarray
    source: np.ndarray  # a number for each row
    settings: np.ndarray  # logarithms of the variances of the `terms`, then of each descriptor's length
    terms: Sequence[str] = field(default_factory=lambda: ["shared", "offset", "trend", "noise"])
    smoothness: float = 1.5
    noise_scale: np.ndarray | float = 1.0  # each row's noise variance, over that of the term

    @property
    def variances(self) -> dict[str, float]:
        return dict(zip(self.terms, np.exp(self.settings), strict=False))

    @property
    def lengths(self) -> np.ndarray:
        return np.exp(self.settings[len(self.terms) :])

    @property
    def unit(self) -> float:
        return float(self.y.std()) or 1.0

    @property
    def noise_variance(self) -> float:
        """In the target's units, for a `noise_scale` of 1."""
        return self.variances["noise"] * self.unit**2

    def covariance(self, first: np.ndarray, second: np.ndarray, same: Any = None) -> np.ndarray:
        """Without the noise. `same` marks the pairs of rows that have one source."""
        return _covariance(np, self.variances, self.lengths, self.smoothness, first, second, same)

    def _with_rows(self, x: np.ndarray, source: np.ndarray | None) -> np.ndarray:
        known = source is not None and (source != NEW_SOURCE).any()
        return self.covariance(x, self.x, np.equal.outer(source, self.source) if known else None)  # type: ignore[arg-type]

    @cached_property
    def whitening(self) -> np.ndarray:
        """L⁻¹, where L Lᵀ is the covariance of the rows."""
        noise = self.variances["noise"] * self.noise_scale * np.eye(len(self.y))
        return np.linalg.inv(np.linalg.cholesky(self._with_rows(self.x, self.source) + noise))

    @cached_property
    def dual(self) -> np.ndarray:
        return self.whitening.T @ (self.whitening @ (self.y - self.y.mean()))

    def predict(self, x: np.ndarray, source: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation of a measurement (eqs. 2.25 and 2.26), by default of a new source."""
        parts = []
        for rows in batches(len(x), 250):
            between = self._with_rows(x[rows], None if source is None else source[rows])
            explained = between @ self.whitening.T
            variance = self.prior_variance(x[rows]) - np.einsum("ij,ij->i", explained, explained)
            parts.append([self.y.mean() + between @ self.dual, self.unit * np.sqrt(variance.clip(1e-9))])
        mean, sd = np.concatenate(parts, axis=1)
        return mean, sd

    def prior_variance(self, x: np.ndarray) -> np.ndarray:
        variances = self.variances
        slope = variances.pop("slope", None)
        plane = np.zeros(len(x)) if slope is None else slope * np.square(x - 0.5).sum(1) + 1
        return sum(variances.values()) + plane

    def draws(self, x: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
        """(draw, row): new measurements of one new source, from their joint posterior."""
        explained = self._with_rows(x, None) @ self.whitening.T
        own = self.covariance(x, x, np.ones((len(x), len(x)))) + self.variances["noise"] * np.eye(len(x))
        left = self.unit**2 * (own - explained @ explained.T)
        return rng.multivariate_normal(self.predict(x)[0], left, count, method="cholesky")


def _covariance(
    library: ModuleType, variances: dict[str, Any], lengths: Any, smoothness: float, first: Any, second: Any,
    same: Any,
) -> Any:  # fmt: skip
    near = matern(squared_distances(first / lengths, second / lengths), smoothness, library)
    total = variances["shared"] * near
    if "slope" in variances:
        total = total + variances["slope"] * (first - 0.5) @ (second - 0.5).T + 1
    if "offset" in variances and same is not None:
        total = total + same * (variances["offset"] + variances.get("trend", 0) * near)
    return total


def fit_process(
    x: np.ndarray, y: np.ndarray, prior: Prior, source: np.ndarray | None = None, noise_scale: Any = 1.0
) -> Process:
    """With the most probable settings: the marginal likelihood (eq. 2.30) times the prior, by autograd."""
    import torch
    from scipy.optimize import minimize

    source = np.zeros(len(y), int) if source is None else source
    centre = np.log([*prior.variances.values(), *prior.lengths])
    widths = np.repeat([1.0, prior.length_width], [len(prior.variances), len(prior.lengths)])
    start = Process(x, y, source, centre, list(prior.variances), prior.smoothness, noise_scale)
    rows = np.sort(np.random.default_rng(0).permutation(len(y))[: prior.search_rows])
    arrays = x[rows], (y[rows] - y.mean()) / start.unit, np.equal.outer(source[rows], source[rows])
    inputs, targets, same = (torch.tensor(array, dtype=torch.float64) for array in arrays)
    noise = torch.tensor(np.diag(np.broadcast_to(noise_scale, len(y))[rows]))

    def loss(offsets: np.ndarray) -> tuple[float, np.ndarray]:
        """Of the settings' distances from the prior's centre, in its widths."""
        logs = torch.tensor(centre + widths * offsets, requires_grad=True)
        variances, lengths = dict(zip(start.terms, logs.exp(), strict=False)), logs[len(start.terms) :].exp()
        matrix = _covariance(torch, variances, lengths, prior.smoothness, inputs, inputs, same)
        matrix = matrix + variances["noise"] * noise
        with torch.no_grad():  # eq. 5.9 is quicker than differentiating the factorisation
            root = torch.linalg.cholesky(matrix)
            inverse = torch.cholesky_inverse(root)
            dual = inverse @ targets
            value = (targets @ dual / 2 + root.diagonal().log().sum()).item()
        (slopes,) = torch.autograd.grad(matrix, logs, (inverse - dual.outer(dual)) / 2)
        return value + offsets @ offsets / 2, widths * slopes.numpy() + offsets

    bounds = [(-prior.reach, prior.reach)] * len(centre)
    with torch.enable_grad():
        best = minimize(loss, np.zeros(len(centre)), jac=True, bounds=bounds, tol=1e-4)
    return replace(start, settings=centre + widths * best.x)
