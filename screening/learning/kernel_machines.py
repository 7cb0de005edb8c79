"""Kernel ridge and support vector regression, with their widths and penalties chosen from the data."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.svm import SVR
from sklearn.utils.validation import check_is_fitted, validate_data

from deltaks.screening.learning.gaussian_process import MOST_ROWS
from deltaks.screening.learning.kernels import squared_distances
from deltaks.screening.learning.portable import Stored

SEARCH_ROWS = 800


class KernelMachine(RegressorMixin, BaseEstimator):
    """Predicts intercept + Σ dual · exp(−γ |x − support|²)."""

    support_: np.ndarray
    dual_: np.ndarray
    gamma_: float
    intercept_: float

    def export(self) -> Stored:
        header = {"form": "kernel", "gamma": float(self.gamma_), "intercept": self.intercept_}
        return Stored(header, {"support": self.support_, "dual": self.dual_})

    def predict(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.export().predict(validate_data(self, X, dtype=float, reset=False))


class KernelRidgeCV(KernelMachine):
    """The width and penalty are those with the least leave-one-out error, which is known exactly."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        rows = np.random.default_rng(0).permutation(len(y))[:MOST_ROWS]
        self.support_, self.intercept_ = X[rows], float(y[rows].mean())
        y, squared = y[rows] - self.intercept_, squared_distances(self.support_, self.support_)
        trials, spread = [], squared.mean() if squared.mean() > 1e-20 else 1.0
        for gamma in np.array([0.03, 0.15, 0.7]) / spread:
            values, vectors = np.linalg.eigh(np.exp(-gamma * squared[:SEARCH_ROWS, :SEARCH_ROWS]))
            for alpha in np.logspace(-6, 0, 7):
                inverse = 1 / (values.clip(0) + alpha)
                errors = vectors @ (inverse * (y[:SEARCH_ROWS] @ vectors)) / (vectors**2 @ inverse)
                trials.append((np.abs(errors).mean(), gamma, alpha))
        _, self.gamma_, alpha = min(trials)
        self.dual_ = np.linalg.solve(np.exp(-self.gamma_ * squared) + alpha * np.eye(len(y)), y)
        return self


class ScaledSVR(KernelMachine):
    """Support vector regression whose C and epsilon are in standard deviations of the target."""

    def __init__(self, c: float = 10.0, epsilon: float = 0.03, gamma: float | None = None) -> None:
        self.c = c
        self.epsilon = epsilon
        self.gamma = gamma

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        unit, self.gamma_ = np.std(y) or 1, self.gamma or 0.3 / (X.var(axis=0).sum() or 1)
        svr = SVR(C=self.c, epsilon=self.epsilon, gamma=self.gamma_).fit(X, y / unit)
        self.support_, self.dual_ = svr.support_vectors_, svr.dual_coef_[0] * unit
        self.intercept_ = float(svr.intercept_[0] * unit)
        return self
