"""The filling, pruning and scaling that one set of training rows calls for, as plain arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

PRUNE = 0.95  # of two descriptors correlated beyond this, the later one is dropped


@dataclass(frozen=True)
class Scaling:
    columns: list[str]
    fill: np.ndarray
    offset: np.ndarray
    span: np.ndarray

    def __call__(self, x: pd.DataFrame) -> np.ndarray:
        """An ion that `x` has no column for is absent."""
        values = x.reindex(columns=self.columns, fill_value=0.0).to_numpy(float)
        return (np.where(np.isnan(values), self.fill, values) - self.offset) / self.span


def fit_scaling(x: pd.DataFrame) -> Scaling:
    from deltaks.screening.estimators import Prepare

    prepare = Prepare(PRUNE).fit(x)
    return Scaling(prepare.columns_, prepare.fill_, prepare.offset_, prepare.span_)


def batches(rows: int, size: int = 1000) -> list[slice]:
    """Blocks small enough for the work on each to stay in the processor's cache."""
    return [slice(start, start + size) for start in range(0, max(rows, 1), size)]
