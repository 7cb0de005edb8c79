"""The experimental gap, the HSE06 gap of organic halides, and the calibration of τ."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from deltaks.screening.descriptors import describe
from deltaks.screening.estimators import estimator
from deltaks.screening.evaluation import grouped_folds, out_of_fold, score
from deltaks.screening.regressor import Regressor, freeze
from deltaks.screening.shipped import tau_feature
from deltaks.screening.sites import X, assign
from deltaks.screening.species import ORGANICS
from deltaks.screening.tolerance import site_factors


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


def hybrid_gaps(folder: Path) -> pd.DataFrame:
    """The rows whose cation has a tabulated radius."""
    table = pd.read_csv(folder / "hse_hybrid_gaps.csv")
    cation = table.organic.map({ion.name: key for key, ion in ORGANICS.items()})
    formula = "(" + cation + ")" + table.cation + table.anion + "3"
    return pd.DataFrame({"formula": formula, "gap": table.hse_gap_ev, "weight": 1.0}).dropna()


def gap_model(table: pd.DataFrame, target: str, gamma: float, c: float) -> Regressor:
    """Support vectors on site shares: their absolute loss shrugs off a misreported gap."""
    sites, y = assign(table.formula), table.gap.to_numpy()
    x = describe(sites, "occupancy")
    pipeline = estimator("svr", prune=1.0, gamma=gamma, c=c).set_params(prepare__scale=False)
    folds = grouped_folds([sites.keys()], 10)
    predicted = out_of_fold(pipeline, x, y, folds, table.weight.to_numpy())
    scores = {"rows": len(y), **score(y, predicted), "median_mae": float(np.abs(y - np.median(y)).mean())}
    pipeline.fit(x, y, model__sample_weight=table.weight.to_numpy())
    header = {"target": target, "model": "svr", "descriptors": "occupancy", "features": [], "scores": scores}
    return freeze(pipeline, sites, x, predicted - y, folds, nonnegative=True, **header)


def tau_line(folder: Path) -> np.ndarray:
    """Intercept and slope of the log-odds of a perovskite, from Bartel's training rows alone."""
    table = pd.read_csv(folder / "bartel_abx3.csv").query("is_train")
    feature = tau_feature(site_factors(assign(table.formula))["tau"])
    model = LogisticRegression(C=1e4).fit(feature[:, None], table.is_perovskite)
    return np.r_[model.intercept_, model.coef_[0]]
