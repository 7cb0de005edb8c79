"""The first step of every pipeline, as a scikit-learn transformer."""

from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from deltaks.screening.learning.scaling import fit_scaling


class Prepare(TransformerMixin, BaseEstimator):
    """Fills gaps with the median, scales to [0, 1], and drops each column that repeats an earlier one.

    A repeat is a constant, or has a Pearson correlation beyond `prune`. With `prune` None all columns stay.
    """

    def __init__(self, prune: float | None = 0.98) -> None:
        self.prune = prune

    def _table(self, X: Any, reset: bool) -> pd.DataFrame:
        values = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=reset)
        names = getattr(self, "feature_names_in_", [f"x{i}" for i in range(values.shape[1])])
        return pd.DataFrame(values, columns=list(names))

    def fit(self, X: Any, y: Any = None) -> Self:
        self.scaling_, self.dropped_ = fit_scaling(self._table(X, reset=True), self.prune)
        return self

    def transform(self, X: Any) -> np.ndarray:
        check_is_fitted(self)
        return self.scaling_(self._table(X, reset=False))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        check_is_fitted(self)
        return np.array(self.scaling_.columns, dtype=object)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags
