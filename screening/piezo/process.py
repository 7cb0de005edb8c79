"""A Gaussian process in which each source of data (a paper, a lab) has its own offset and its own trend."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.linalg import cho_solve, cholesky, lapack

from deltaks.screening.portable import squared_distances

_TUNING_ROWS = 500
_VARIANCES = np.log([0.7, 0.15, 0.15, 0.05])  # prior: shared trend, source's offset, source's trend, noise
_SPREAD = 1.0  # of the priors on the logarithms


def _matern(x: np.ndarray, y: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The Matérn 3/2 correlation, and its exponential factor."""
    r = np.sqrt(3 * squared_distances(x, y))
    decay = np.exp(-r)
    return (1 + r) * decay, decay


@dataclass(frozen=True)
class Process:
    x: np.ndarray  # (row, descriptor)
    y: np.ndarray
    source: np.ndarray  # a number for each row
    settings: np.ndarray  # logarithms of the four variances, then of each descriptor's length scale

    @cached_property
    def _posterior(self) -> tuple[float, float, np.ndarray, np.ndarray]:
        centre, unit = float(self.y.mean()), float(self.y.std()) or 1.0
        noise = np.exp(self.settings[3]) * np.eye(len(self.y))
        root = cholesky(self._covariance(self.x, self.source) + noise, lower=True)
        return centre, unit, cho_solve((root, True), self.y - centre), lapack.dtrtri(root, lower=1)[0]

    def _covariance(self, x: np.ndarray, source: np.ndarray) -> np.ndarray:
        (shared, offset, trend), lengths = np.exp(self.settings[:3]), np.exp(self.settings[4:])
        near = _matern(x / lengths, self.x / lengths)[0]
        if (source < 0).all():
            return shared * near
        return shared * near + (source[:, None] == self.source) * (offset + trend * near)

    def predict(self, x: np.ndarray, source: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation of a new measurement. A source of -1 is one not seen before."""
        centre, unit, dual, whiten = self._posterior
        between = self._covariance(x, source)
        explained = between @ whiten.T
        variance = np.exp(self.settings[:4]).sum() - np.einsum("ij,ij->i", explained, explained)
        return centre + between @ dual, unit * np.sqrt(variance.clip(1e-9))


def negative_log_posterior(
    settings: np.ndarray, x: np.ndarray, y: np.ndarray, same: np.ndarray, prior: np.ndarray
) -> tuple[float, np.ndarray]:
    """Of the settings, for standardised `y`, with its gradient (Rasmussen and Williams, eq. 5.9)."""
    shared, offset, trend, noise = np.exp(settings[:4])
    x = x / np.exp(settings[4:])
    near, decay = _matern(x, x)
    size = shared + trend * same
    root = cholesky(size * near + offset * same + noise * np.eye(len(y)), lower=True)
    dual, inverse = cho_solve((root, True), y), lapack.dpotri(root, lower=1)[0]
    pull = (inverse + np.tril(inverse, -1).T - np.outer(dual, dual)) / 2
    weighted, alike = 3 * pull * size * decay, pull * near
    variances = shared * alike.sum(), offset * pull[same].sum(), trend * alike[same].sum()
    lengths = 2 * (weighted.sum(axis=1) @ x**2 - (x * (weighted @ x)).sum(axis=0))
    away = (settings - prior) / _SPREAD
    value = y @ dual / 2 + np.log(root.diagonal()).sum() + away @ away / 2
    return value, np.r_[variances, noise * pull.trace(), lengths] + away / _SPREAD


def fit_process(x: np.ndarray, y: np.ndarray, source: np.ndarray, lengths: np.ndarray) -> Process:
    """With the most probable settings, under priors centred on `lengths`."""
    from scipy.optimize import minimize

    rows = np.sort(np.random.default_rng(0).permutation(len(y))[:_TUNING_ROWS])
    prior = np.r_[_VARIANCES, np.log(lengths)]
    data = x[rows], (y[rows] - y.mean()) / (y.std() or 1), source[rows, None] == source[rows], prior
    bounds = np.column_stack([prior - 5, prior + 5])
    best = minimize(negative_log_posterior, prior, data, "L-BFGS-B", True, bounds=bounds, tol=1e-4)
    return Process(x, y, source, best.x)
