"""A Gaussian process for small tables: a trend, plus a Matérn kernel with a length for each descriptor."""

from typing import Any, Self

import numpy as np
from scipy.linalg import cho_factor, cho_solve, solve_triangular
from scipy.optimize import minimize
from sklearn.base import BaseEstimator, RegressorMixin

from deltaks.screening.portable import matern, squared_distances

MOST_ROWS, SEARCH_ROWS, BATCH = 3000, 600, 4000
# Log-normal priors keep a fit to a few rows sane: on the squared inverse lengths' sum, then on the variances
# of the kernel, the trend and the noise, in units of the target's.
PRIOR, PRIOR_WIDTH = np.log([3.0, 0.5, 0.5, 0.003]), 1.0


class GaussianProcess(RegressorMixin, BaseEstimator):
    """For descriptors scaled to about [0, 1]. `left_out_` holds each row's prediction from the others."""

    def _covariance(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        kernel = matern(squared_distances(first * self.scales_, second * self.scales_))
        return self.size_ * kernel + self.trend_ * (first - 0.5) @ (second - 0.5).T + 1

    def _set(self, logs: np.ndarray, x: np.ndarray) -> tuple[np.ndarray, bool]:
        self.scales_, (self.size_, self.trend_, self.noise_) = np.exp(logs[:-3] / 2), np.exp(logs[-3:])
        return cho_factor(self._covariance(x, x) + (self.noise_ + 1e-6) * np.eye(len(x)), lower=True)

    def _loss(
        self, logs: np.ndarray, prior: np.ndarray, x: np.ndarray, y: np.ndarray
    ) -> tuple[float, np.ndarray]:
        """The negative log posterior, and its gradient."""
        factor, z, excess = self._set(logs, x), x * np.exp(logs[:-3] / 2), (logs - prior) / PRIOR_WIDTH
        inverse, squared = cho_solve(factor, np.eye(len(y))), squared_distances(z, z)
        dual, r = inverse @ y, np.sqrt(5 * squared)
        pull = (inverse - np.outer(dual, dual)) / 2
        slope = pull * self.size_ * -5 / 6 * (1 + r) * np.exp(-r)
        by_scales = 2 * (slope.sum(1) @ z**2 - (z * (slope @ z)).sum(0))
        by_sizes = (pull * matern(squared)).sum(), ((x - 0.5) * (pull @ (x - 0.5))).sum(), np.trace(pull)
        loss = y @ dual / 2 + np.log(factor[0].diagonal()).sum() + excess @ excess / 2
        return loss, np.r_[by_scales, by_sizes * np.exp(logs[-3:])] + excess / PRIOR_WIDTH

    def fit(self, x: Any, y: Any) -> Self:
        x, y = np.asarray(x, dtype=float), np.asarray(y, dtype=float)
        order = np.random.default_rng(0).permutation(len(y))
        self.mean_, self.unit_, rows = float(y.mean()), float(y.std()) or 1.0, order[:SEARCH_ROWS]
        scaled, prior = (
            (y - self.mean_) / self.unit_,
            np.r_[np.full(x.shape[1], PRIOR[0] - np.log(x.shape[1])), PRIOR[1:]],
        )
        bounds = np.column_stack([prior - 7, prior + 7])
        best = minimize(self._loss, prior, (prior, x[rows], scaled[rows]), jac=True, bounds=bounds, tol=1e-4)
        rows = order[:MOST_ROWS]
        self.support_, self.factor_ = x[rows], self._set(best.x, x[rows])
        inverse = cho_solve(self.factor_, np.eye(len(rows)))
        self.dual_ = inverse @ scaled[rows] * self.unit_
        self.left_out_ = self.predict(x)
        self.left_out_[rows] = y[rows] - self.dual_ / inverse.diagonal()
        return self

    def posterior(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation, the noise included."""
        parts = []
        for rows in np.array_split(np.asarray(x, dtype=float), 1 + len(x) // BATCH):
            between = self._covariance(self.support_, rows)
            own = self.size_ + self.trend_ * np.square(rows - 0.5).sum(1) + 1 + self.noise_
            explained = np.square(solve_triangular(self.factor_[0], between, lower=True)).sum(0)
            parts.append([self.dual_ @ between + self.mean_, self.unit_ * np.sqrt((own - explained).clip(0))])
        mean, spread = np.concatenate(parts, axis=1)
        return mean, spread

    def draws(self, x: Any, count: int, rng: np.random.Generator) -> np.ndarray:
        """(draw, row) from the joint posterior, the noise included."""
        x = np.asarray(x, dtype=float)
        explained = solve_triangular(self.factor_[0], self._covariance(self.support_, x), lower=True)
        left = self._covariance(x, x) - explained.T @ explained + (self.noise_ + 1e-6) * np.eye(len(x))
        return rng.multivariate_normal(self.predict(x), self.unit_**2 * left, count, method="cholesky")

    def predict(self, x: Any) -> np.ndarray:
        return self.posterior(x)[0]
