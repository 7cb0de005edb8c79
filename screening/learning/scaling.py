"""The filling, pruning and scaling that one set of training rows calls for, as plain arrays."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from deltaks.screening.learning.storage import part

CONSTANT = 1e-9  # the range of a column that does not vary


@part("Scaling")
@dataclass(frozen=True)
class Scaling:
    columns: list[str]
    fill: np.ndarray
    offset: np.ndarray
    span: np.ndarray

    def filled(self, x: pd.DataFrame) -> np.ndarray:
        """The `columns`. One that `x` lacks is an absent ion, and so zero."""
        values = x.reindex(columns=self.columns, fill_value=0.0).to_numpy(float)
        return np.where(np.isnan(values), self.fill, values)

    def scaled(self, values: np.ndarray) -> np.ndarray:
        return (values - self.offset) / self.span

    def __call__(self, x: pd.DataFrame) -> np.ndarray:
        return self.scaled(self.filled(x))


def fit_scaling(x: pd.DataFrame, prune: float | None) -> tuple[Scaling, dict[str, str]]:
    """Fills gaps with the median and scales to [0, 1]. Also returns why each dropped column was dropped.

    Unless `prune` is None, a column goes if it is constant, or correlated beyond that with an earlier one.
    """
    fill = x.median().fillna(0)
    x = x.fillna(fill)
    span = x.max() - x.min()
    kept, dropped = list(x.columns), {}
    if prune is not None and (span > CONSTANT).any():
        varying, dropped = (
            list(x.columns[span > CONSTANT]),
            dict.fromkeys(x.columns[span <= CONSTANT], "constant"),
        )
        similar = np.atleast_2d(np.abs(np.corrcoef(x[varying].to_numpy().T))) > prune
        places: list[int] = []
        for place, name in enumerate(varying):
            if (twins := np.flatnonzero(similar[place, places])).size:
                dropped[name] = f"follows {varying[places[twins[0]]]}"
            else:
                places.append(place)
        kept = [varying[place] for place in places]
    arrays = fill, x.min(), span.where(span > CONSTANT, 1.0)
    return Scaling(kept, *(array[kept].to_numpy(float) for array in arrays)), dropped
