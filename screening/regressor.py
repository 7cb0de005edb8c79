"""A fitted model of one property of a composition: what `fit` saves and `screen` loads."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from deltaks.screening.chemistry.sites import EMPTY, A, B, Sites, X
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.estimate import Estimate, first_remark
from deltaks.screening.learning.model import TableModel, Trial, table_model
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.process import Process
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

    def estimate(
        self, sites: Sites, described: pd.DataFrame | None = None, table: pd.DataFrame | None = None
    ) -> Estimate:
        """For every row, whatever its ions. `described` holds the descriptors, if they are known."""
        inputs, families = self.inputs(sites, table, described), self.header.get("families")
        new = np.zeros(len(sites), bool) if families is None else ~np.isin(sites.families(), families)
        width, near = self.spread(inputs, new)
        note = first_remark(
            (new, "the data has no compound with these B ions"),
            (~self.covers(sites), "an ion has a larger share of its site than in the data"),
            (~near, "it is far from every compound in the data"),
        )
        return Estimate.around(self.evaluate(inputs), width, note, self.floor)

    def checked_estimate(self, sites: Sites, table: pd.DataFrame | None = None) -> Estimate:
        """With no number for a species that the model never saw."""
        found = Estimate.withheld(first_remark((~sites.valid, "see error"), self.withheld(sites)))
        if (rows := np.flatnonzero(found.note == "")).size:
            found[rows] = self.estimate(sites[rows], table=None if table is None else table.iloc[rows])
        return found

    def predict(self, sites: Sites, table: pd.DataFrame | None = None) -> pd.DataFrame:
        """Columns value, low, high, in_domain and note."""
        found = self.checked_estimate(sites, table)
        return pd.DataFrame(
            {name: getattr(found, name) for name in ("value", "low", "high", "in_domain", "note")}
        )


def freeze(
    scaling: Scaling, predictor: Stored, sites: Sites, x: pd.DataFrame, trials: Sequence[Trial],
    process: Process | None = None, **header: Any,
) -> Regressor:  # fmt: skip
    """As `table_model`. `header` gives target, descriptors, features and nonnegative."""
    model = table_model(scaling, predictor, scaling.filled(x), sites.families(), trials, process, **header)
    shares = np.array([sites.occupancy(site).max(axis=0) for site in (A, B, X)])
    return Regressor(model.header, model.arrays | {"largest_share": shares})
