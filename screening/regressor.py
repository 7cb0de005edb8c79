"""A fitted model of one property of a composition: what `fit` saves and `screen` loads."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from deltaks.screening.chemistry.sites import EMPTY, A, B, Sites, X
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.learning.model import TableModel, table_model
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.scaling import Scaling
from deltaks.screening.species import SYMBOLS
from deltaks.screening.tables.columns import column, numbers


class Regressor(TableModel):
    @cached_property
    def largest_share(self) -> np.ndarray:
        """(site, species) in the training rows. Species that came after the model have none."""
        stored = self.arrays["largest_share"]
        return np.pad(stored, ((0, 0), (0, len(SYMBOLS) - stored.shape[1])))

    def inputs(
        self, sites: Sites, table: pd.DataFrame | None = None, described: pd.DataFrame | None = None
    ) -> np.ndarray:
        """(row, `columns`), with missing values filled. `table` holds the user's own feature columns."""
        x = describe(sites, self.header["descriptors"]) if described is None else described
        for name in self.header["features"]:
            x[name] = numbers(column(pd.DataFrame() if table is None else table, name)).to_numpy()
        return self.scaling.filled(x)

    def withheld(self, sites: Sites) -> np.ndarray:
        """Why a composition gets no prediction, or ""."""
        known = (self.largest_share.max(axis=0)[sites.species] > 0) | (sites.site == EMPTY)
        return sites.naming(~known, f"the {self.target} model never saw {{}}")

    def covers(self, sites: Sites) -> np.ndarray:
        """Whether each ion was seen on its site, in about as large a share."""
        share = sites.fractions(A) + sites.fractions(B) + sites.fractions(X)
        seen = self.largest_share[sites.site, sites.species]
        return sites.valid & (((seen > 0) & (share <= seen + 0.1)) | (share == 0)).all(axis=1)

    def predict(
        self, sites: Sites, table: pd.DataFrame | None = None, described: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Columns value, low, high, in_domain and note. `described` holds the descriptors, if known."""
        note = self.withheld(sites)
        rows = np.flatnonzero(sites.valid & (note == ""))
        (value, width), near = np.full((2, len(sites)), np.nan), np.zeros(len(sites), bool)
        if len(rows):
            table, described = (None if given is None else given.iloc[rows] for given in (table, described))
            inputs = self.inputs(sites[rows], table, described)
            value[rows], (width[rows], near[rows]) = self.evaluate(inputs), self.spread(inputs)
        low, in_domain = np.maximum(value - width, self.floor), self.covers(sites) & near
        return pd.DataFrame(
            {"value": value, "low": low, "high": value + width, "in_domain": in_domain, "note": note}
        )


def freeze(
    scaling: Scaling, predictor: Stored, sites: Sites, x: pd.DataFrame, errors: np.ndarray, folds: np.ndarray,
    **header: Any,
) -> Regressor:  # fmt: skip
    """As `table_model`. `header` gives target, descriptors, features and nonnegative."""
    model = table_model(scaling, predictor, scaling.filled(x), errors, folds, **header)
    shares = np.array([sites.occupancy(site).max(axis=0) for site in (A, B, X)])
    return Regressor(model.header, model.arrays | {"largest_share": shares})
