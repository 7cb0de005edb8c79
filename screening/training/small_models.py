"""The calibrations of computed gaps on measured ones, and of τ."""

from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.linear_model import LogisticRegression, QuantileRegressor
from sklearn.pipeline import Pipeline

from deltaks.screening.chemistry.sites import B, Sites, X, assign
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic.halides import halide_model
from deltaks.screening.evaluation import out_of_fold, score
from deltaks.screening.learning.kernel_machines import ScaledSVR
from deltaks.screening.learning.preparation import Prepare
from deltaks.screening.regressor import Regressor, freeze
from deltaks.screening.shipped import tau_feature
from deltaks.screening.tolerance import site_factors

LINE = "hybrid_gap", "hybrid_gap_soc", "A organic fraction"
SVR_C, SVR_GAMMA = 3.0, 1.0
DOPANT = 0.12  # of a site
IMPLAUSIBLE = 0.2  # eV below the computed gap with spin-orbit coupling, which itself is too narrow


def experimental_gaps(folder: Path) -> pd.DataFrame:
    """For each three-dimensional, neutral halide, the median gap over all devices that report one."""
    table = pd.read_csv(folder / "experimental_halide_gaps.csv", keep_default_na=False)
    sites = assign(table.descriptive_formula)
    table = table.assign(key=sites.keys())[sites.neutral & (sites.mean(sites.charge, X) == -1)]
    table = table.loc[table.index.repeat(table.n_devices)]
    columns = {
        "formula": ("descriptive_formula", "first"),
        "gap": ("band_gap_ev", "median"),
        "n": ("key", "size"),
    }
    table = table.groupby("key").agg(**columns)
    return table.assign(weight=np.log2(1 + table.n))


class Calibration(RegressorMixin, BaseEstimator):
    """A line through the computed gaps, plus support vectors for what it leaves near measured compositions.

    The absolute losses of both shrug off a misreported gap.
    """

    def fit(self, x: pd.DataFrame, y: np.ndarray, sample_weight: np.ndarray) -> Self:
        used = x.columns.isin(LINE)
        line = QuantileRegressor(alpha=0).fit(x.loc[:, used], y, sample_weight)
        self.coef_, self.intercept_ = np.zeros(x.shape[1]), float(line.intercept_)
        self.coef_[used] = line.coef_
        self.residual_ = ScaledSVR(c=SVR_C, gamma=SVR_GAMMA).fit(
            x, y - line.predict(x.loc[:, used]), sample_weight
        )
        return self

    def predict(self, x: pd.DataFrame) -> np.ndarray:
        return x.to_numpy() @ self.coef_ + self.intercept_ + self.residual_.predict(x)


def families(sites: Sites) -> np.ndarray:
    """A number for each set of B and X ions, dopants aside."""
    main = np.hstack([sites.occupancy(site) > DOPANT for site in (B, X)])
    return np.unique(main, axis=0, return_inverse=True)[1]


def calibration(table: pd.DataFrame) -> tuple[Regressor, np.ndarray]:
    """The `experimental_gap` model, and each row's prediction when its family was held out."""
    sites, y, weights = assign(table.formula), table.gap.to_numpy(), table.weight.to_numpy()
    x, folds = describe(sites, "measured"), families(sites)
    computed = halide_model("hybrid_gap_soc").predict(sites)
    weights = np.where(computed.in_domain & (y < computed.value - IMPLAUSIBLE), 1e-6, weights)  # still scored
    pipeline = Pipeline([("prepare", Prepare(prune=1.0, scale=False)), ("model", Calibration())])
    predicted = out_of_fold(pipeline, x, y, folds, weights)
    pipeline.fit(x, y, model__sample_weight=weights)
    header = {"target": "experimental_gap", "model": "calibration", "descriptors": "measured", "features": []}
    scores = {"rows": len(y), **score(y, predicted)}
    model = freeze(pipeline, sites, x, predicted - y, folds, nonnegative=True, scores=scores, **header)
    shares = model.arrays["largest_share"]
    np.maximum(shares, halide_model("hybrid_gap").arrays["largest_share"], out=shares)
    return model, predicted


def tau_line(folder: Path) -> np.ndarray:
    """Intercept and slope of the log-odds of a perovskite, from Bartel's training rows alone."""
    table = pd.read_csv(folder / "bartel_abx3.csv").query("is_train")
    feature = tau_feature(site_factors(assign(table.formula))["tau"])
    model = LogisticRegression(C=1e4).fit(feature[:, None], table.is_perovskite)
    return np.r_[model.intercept_, model.coef_[0]]
