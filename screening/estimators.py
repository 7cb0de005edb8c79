"""Every model by name, as a scikit-learn pipeline from a table of descriptors."""

from collections.abc import Callable
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, TransformerMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LassoCV
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.pipeline import Pipeline
from sklearn.svm import SVR

from deltaks.errors import InputError
from deltaks.screening.gaussian_process import GaussianProcess

MOST_KERNEL_ROWS = 3000


class Prepare(TransformerMixin, BaseEstimator):
    """Fill gaps with the median, scale to [0, 1], and drop each column that repeats an earlier one.

    A repeat is a constant, or has a Pearson correlation beyond `prune`. With `prune` None all columns stay.
    """

    def __init__(self, prune: float | None = 0.98, scale: bool = True) -> None:
        self.prune = prune
        self.scale = scale

    def fit(self, x: pd.DataFrame, y: Any = None) -> Self:
        fill = x.median().fillna(0)
        x = x.fillna(fill)
        span = x.max() - x.min()
        self.columns_ = list(x.columns)
        self.dropped_: dict[str, str] = {}
        if self.prune is not None and (span > 1e-9).any():
            varying = list(x.columns[span > 1e-9])
            self.dropped_ = dict.fromkeys(x.columns[span <= 1e-9], "constant")
            similar = np.atleast_2d(np.abs(np.corrcoef(x[varying].to_numpy().T))) > self.prune
            kept: list[int] = []
            for i, name in enumerate(varying):
                if (twins := np.flatnonzero(similar[i, kept])).size:
                    self.dropped_[name] = f"follows {varying[kept[twins[0]]]}"
                else:
                    kept.append(i)
            self.columns_ = [varying[i] for i in kept]
        self.fill_, self.offset_ = fill[self.columns_].to_numpy(), x.min()[self.columns_].to_numpy()
        self.span_ = span[self.columns_].where((span > 1e-9) & self.scale, 1.0).to_numpy()
        return self

    def transform(self, x: pd.DataFrame) -> pd.DataFrame:
        values = x[self.columns_].to_numpy(float)
        values = (np.where(np.isnan(values), self.fill_, values) - self.offset_) / self.span_
        return pd.DataFrame(values, columns=self.columns_)


class KernelRidgeCV(RegressorMixin, BaseEstimator):
    """Gaussian kernel ridge regression, with width and penalty chosen by the exact leave-one-out error."""

    def fit(self, x: Any, y: Any) -> Self:
        rows = np.random.default_rng(0).permutation(len(y))[:MOST_KERNEL_ROWS]
        self.support_, y = np.asarray(x, dtype=float)[rows], np.asarray(y, dtype=float)[rows]
        self.intercept_ = float(y.mean())
        y, squared = y - self.intercept_, euclidean_distances(self.support_, squared=True)
        trials = []
        for gamma in np.array([0.03, 0.15, 0.7]) / (squared.mean() or 1):
            values, vectors = np.linalg.eigh(np.exp(-gamma * squared[:800, :800]))
            for alpha in np.logspace(-6, 0, 7):
                inverse = 1 / (values.clip(0) + alpha)
                errors = vectors @ (inverse * (y[:800] @ vectors)) / (vectors**2 @ inverse)
                trials.append((np.abs(errors).mean(), gamma, alpha))
        _, self.gamma_, alpha = min(trials)
        self.dual_ = np.linalg.solve(np.exp(-self.gamma_ * squared) + alpha * np.eye(len(y)), y)
        return self

    def predict(self, x: Any) -> np.ndarray:
        squared = euclidean_distances(np.asarray(x, dtype=float), self.support_, squared=True)
        return np.exp(-self.gamma_ * squared) @ self.dual_ + self.intercept_


class ScaledSVR(RegressorMixin, BaseEstimator):
    """Support vector regression whose C and epsilon are in standard deviations of the target."""

    def __init__(self, c: float = 10.0, epsilon: float = 0.03, gamma: float | None = None) -> None:
        self.c = c
        self.epsilon = epsilon
        self.gamma = gamma

    def fit(self, x: Any, y: Any, sample_weight: Any = None) -> Self:
        x, unit = np.asarray(x, dtype=float), np.std(y) or 1
        self.gamma_ = self.gamma or 0.3 / (x.var(axis=0).sum() or 1)
        svr = SVR(C=self.c, epsilon=self.epsilon, gamma=self.gamma_).fit(
            x, np.asarray(y) / unit, sample_weight
        )
        self.support_, self.dual_ = svr.support_vectors_, svr.dual_coef_[0] * unit
        self.intercept_, self.svr_, self.unit_ = float(svr.intercept_[0] * unit), svr, unit
        return self

    def predict(self, x: Any) -> np.ndarray:
        return self.svr_.predict(np.asarray(x, dtype=float)) * self.unit_


def _neural(architecture: str, **settings: Any) -> Callable[[], Any]:
    def build() -> Any:
        from deltaks.screening.neural import NeuralRegressor

        return NeuralRegressor(architecture, **settings)

    return build


def _lightgbm() -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(
        n_estimators=400, learning_rate=0.06, min_child_samples=3, colsample_bytree=0.4, extra_trees=True,
        n_jobs=1, verbose=-1,
    )  # fmt: skip


def _xgboost() -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=400, learning_rate=0.06, subsample=0.8, colsample_bytree=0.5, n_jobs=1)


MODELS: dict[str, Callable[[], Any]] = {
    "median": lambda: DummyRegressor(strategy="median"),
    "lasso": lambda: LassoCV(alphas=12, cv=3, max_iter=5000, tol=1e-3, selection="random", random_state=0),
    "svr": ScaledSVR,
    "kernel-ridge": KernelRidgeCV,
    "gaussian-process": GaussianProcess,
    "random-forest": lambda: RandomForestRegressor(100, max_features=0.33, random_state=0),
    "extra-trees": lambda: ExtraTreesRegressor(100, max_features=0.5, random_state=0),
    # The second paper's depth, size and subsample. Its rate of 0.01 and its least split, half of the rows,
    # leave the fit unfinished.
    "gbr": lambda: GradientBoostingRegressor(
        max_depth=6, n_estimators=500, subsample=0.7, learning_rate=0.03, max_features=0.3, random_state=0
    ),
    "xgboost": _xgboost,
    "lightgbm": _lightgbm,
    "blend": lambda: VotingRegressor([("lightgbm", _lightgbm()), ("kernel", KernelRidgeCV())]),
    "mlp": _neural("mlp"),
    "deep-ensemble": _neural("mlp", members=5, epochs=60),
    "resnet": _neural("resnet", epochs=60),
    "pinn": _neural("pinn"),
    "transformer": _neural("transformer", epochs=60),
    "cnn": _neural("cnn", loss="mae", learning_rate=0.003),
    "elemnet": _neural("elemnet", loss="mae", learning_rate=0.002),
}
# These two are defined by their input; the others take any set.
OWN_DESCRIPTORS = {"cnn": "magpie", "elemnet": "fractions"}


def estimator(name: str, prune: float | None = 0.98, **settings: Any) -> Pipeline:
    """The model called `name`, behind `Prepare`. `settings` are its scikit-learn parameters."""
    if name not in MODELS:
        raise InputError(f"no model is called '{name}': choose from {', '.join(MODELS)}")
    prepare = Prepare(None if name == "cnn" else prune)  # pruning would scramble the CNN's matrix
    return Pipeline([("prepare", prepare), ("model", MODELS[name]().set_params(**settings))])


class TeacherStudent(RegressorMixin, BaseEstimator):
    """A teacher that sees structures labels the rows whose target is NaN; a student learns from all rows.

    The teacher reads `teacher_columns` and the student `student_columns`, so prediction needs no structure.
    """

    def __init__(
        self, teacher: Any, student: Any, teacher_columns: list[str], student_columns: list[str]
    ) -> None:
        self.teacher = teacher
        self.student = student
        self.teacher_columns = teacher_columns
        self.student_columns = student_columns

    def fit(self, x: pd.DataFrame, y: Any) -> Self:
        self.labels_ = np.array(y, dtype=float)
        missing = np.isnan(self.labels_)
        self.teacher_ = clone(self.teacher).fit(x.loc[~missing, self.teacher_columns], self.labels_[~missing])
        if missing.any():
            self.labels_[missing] = self.teacher_.predict(x.loc[missing, self.teacher_columns])
        self.student_ = clone(self.student).fit(x[self.student_columns], self.labels_)
        return self

    def predict(self, x: pd.DataFrame) -> np.ndarray:
        return self.student_.predict(x[self.student_columns])
