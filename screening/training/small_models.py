"""The probability of a perovskite from its τ."""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from deltaks.screening.chemistry.sites import assign
from deltaks.screening.shipped import tau_feature
from deltaks.screening.tolerance import site_factors


def tau_line(folder: Path) -> np.ndarray:
    """Intercept and slope of the log-odds of a perovskite, from Bartel's training rows alone."""
    table = pd.read_csv(folder / "bartel_abx3.csv").query("is_train")
    feature = tau_feature(site_factors(assign(table.formula))["tau"])
    model = LogisticRegression(alpha=1e-4).fit(feature[:, None], table.is_perovskite)
    return np.r_[model.intercept_, model.coef_[0]]
