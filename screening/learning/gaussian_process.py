"""The Gaussian process as a scikit-learn estimator, for small tables."""

from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.process import Prior, fit_process

MOST_ROWS = 3000


class GaussianProcess(RegressorMixin, BaseEstimator):
    """A plane plus a Matérn kernel, for descriptors scaled to about [0, 1]."""

    def fit(self, X: Any, y: Any) -> Self:
        X, y = validate_data(self, X, y, dtype=float, y_numeric=True)
        lengths = np.full(X.shape[1], np.sqrt(X.shape[1] / 3))
        prior = Prior({"shared": 0.5, "slope": 0.5, "noise": 0.003}, lengths, 2.5, 0.5, 7.0, search_rows=600)
        whole = fit_process(X, y.astype(float), prior)
        rows = np.sort(np.random.default_rng(0).permutation(len(y))[:MOST_ROWS])
        self.process_ = replace(whole, x=X[rows], y=whole.y[rows], source=whole.source[rows])
        return self

    def predict(self, X: Any, return_std: bool = False) -> Any:
        check_is_fitted(self)
        mean, sd = self.process_.predict(validate_data(self, X, dtype=float, reset=False))
        return (mean, sd) if return_std else mean

    def export(self) -> Stored:
        """The mean alone."""
        process = self.process_
        slopes = process.variances["slope"] * process.dual @ (process.x - 0.5)
        intercept = float(process.y.mean() + process.dual.sum() - slopes.sum() / 2)
        arrays = {
            "support": process.x / process.lengths,
            "dual": process.variances["shared"] * process.dual,
            "scales": 1 / process.lengths,
            "coefficients": slopes,
        }
        return Stored({"form": "process", "intercept": intercept}, arrays)
