"""A fitted model of one property, with its intervals and its domain: what `fit` saves and `screen` loads."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from deltaks.screening import conformal, portable, storage
from deltaks.screening.descriptors import describe
from deltaks.screening.energetics import unseen
from deltaks.screening.sites import EMPTY, A, B, Sites, X
from deltaks.screening.species import SYMBOLS
from deltaks.screening.tables import column, numbers

_BATCH = 2000
_REFERENCE_ROWS = 2000


@dataclass(frozen=True)
class Regressor:
    header: dict[str, Any]
    arrays: storage.Arrays

    @property
    def target(self) -> str:
        return self.header["target"]

    @property
    def columns(self) -> list[str]:
        return self.header["columns"]

    @cached_property
    def _predictor(self) -> portable.Predictor:
        return portable.restore(self.header["predictor"], storage.unnest("predictor", self.arrays))

    def inputs(
        self, sites: Sites, table: pd.DataFrame | None = None, described: pd.DataFrame | None = None
    ) -> np.ndarray:
        """(row, `columns`), with missing values filled. `table` holds the user's own feature columns."""
        x = describe(sites, self.header["descriptors"]) if described is None else described
        for name in self.header["features"]:
            x[name] = numbers(column(pd.DataFrame() if table is None else table, name)).to_numpy()
        values = x[self.columns].to_numpy(float)
        return np.where(np.isnan(values), self.arrays["fill"], values)

    def _scaled(self, inputs: np.ndarray) -> np.ndarray:
        return (inputs - self.arrays["offset"]) / self.arrays["span"]

    def evaluate(self, inputs: np.ndarray) -> np.ndarray:
        batches = np.array_split(self._scaled(inputs), 1 + len(inputs) // _BATCH)
        return np.maximum(np.concatenate([self._predictor(batch) for batch in batches]), self.floor)

    @property
    def floor(self) -> float:
        return 0.0 if self.header["nonnegative"] else -np.inf

    def withheld(self, sites: Sites) -> np.ndarray:
        """Why a composition gets no prediction, or ""."""
        known = (self.arrays["largest_share"].max(axis=0)[sites.species] > 0) | (sites.site == EMPTY)
        return unseen(sites, ~known, f"the {self.target} model")

    def covers(self, sites: Sites) -> np.ndarray:
        """Whether each ion was seen on its site, in about as large a share."""
        share = sites.fractions(A) + sites.fractions(B) + sites.fractions(X)
        seen = self.arrays["largest_share"][sites.site, sites.species]
        return sites.valid & (((seen > 0) & (share <= seen + 0.1)) | (share == 0)).all(axis=1)

    def predict(
        self, sites: Sites, table: pd.DataFrame | None = None, described: pd.DataFrame | None = None
    ) -> pd.DataFrame:
        """Columns value, low, high, in_domain and note. `described` holds the descriptors, if known."""
        note = self.withheld(sites)
        rows = np.flatnonzero(sites.valid & (note == ""))
        value, distance = np.full((2, len(sites)), np.nan)
        if len(rows):
            inputs = self.inputs(
                sites[rows], *(None if t is None else t.iloc[rows] for t in (table, described))
            )
            value[rows] = self.evaluate(inputs)
            distance[rows] = nearest(self._scaled(inputs), self._scaled(self.arrays["reference"]))
        width = conformal.half_width(self.arrays["widths"], _difficulty(distance, self.header["reach"]))
        in_domain = self.covers(sites) & (distance <= self.header["reach"])
        low = np.maximum(value - width, self.floor)
        return pd.DataFrame(
            {"value": value, "low": low, "high": value + width, "in_domain": in_domain, "note": note}
        )

    def save(self, path: str | Path) -> None:
        storage.write(Path(path), "regressor", self.header, self.arrays)

    @classmethod
    def load(cls, path: str | Path) -> Regressor:
        """From a model file, or the folder that `deltaks fit` wrote."""
        path = Path(path)
        header, arrays = storage.read(path / "model.safetensors" if path.is_dir() else path, "regressor")
        added = len(SYMBOLS) - arrays["largest_share"].shape[1]  # species that came after the model
        return cls(header, arrays | {"largest_share": np.pad(arrays["largest_share"], ((0, 0), (0, added)))})


def nearest(x: np.ndarray, reference: np.ndarray) -> np.ndarray:
    batches = np.array_split(x, 1 + len(x) // _BATCH)
    return np.sqrt(np.concatenate([portable.squared_distances(b, reference).min(axis=1) for b in batches]))


def _difficulty(distance: np.ndarray, reach: float) -> np.ndarray:
    return np.log(distance + 0.1 * reach)[:, None]


def freeze(
    pipeline: Any, sites: Sites, x: pd.DataFrame, errors: np.ndarray, folds: np.ndarray, **header: Any
) -> Regressor:
    """From a pipeline fitted to all rows, and each row's error when its fold was held out.

    `header` gives target, descriptors, features and nonnegative.
    """
    prepare = pipeline["prepare"]
    scaled = prepare.transform(x).to_numpy()
    sample = np.random.default_rng(0).permutation(len(x))[:_REFERENCE_ROWS]
    distance = np.zeros(len(x))
    for fold in np.unique(folds):
        distance[folds == fold] = nearest(scaled[folds == fold], scaled[sample[folds[sample] != fold]])
    reach = max(float(np.quantile(distance, 0.98)), 1e-6)
    widths = conformal.calibrate(errors, _difficulty(distance, reach))
    if widths[1] < 0:  # an interval must never narrow with the distance from the data
        widths = conformal.calibrate(errors, np.zeros((len(x), 1)))
    predictor, arrays = portable.export(pipeline["model"])
    arrays = storage.nest("predictor", arrays) | {
        "fill": prepare.fill_,
        "offset": prepare.offset_,
        "span": prepare.span_,
        "reference": scaled[sample] * prepare.span_ + prepare.offset_,
        "widths": widths,
        "largest_share": np.array([sites.occupancy(site).max(axis=0) for site in (A, B, X)]),
    }
    return Regressor({"columns": prepare.columns_, "reach": reach, "predictor": predictor} | header, arrays)
