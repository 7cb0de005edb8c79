"""Every model by name, as a scikit-learn pipeline from a table of descriptors."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import (
    ExtraTreesRegressor,
    GradientBoostingRegressor,
    RandomForestRegressor,
    VotingRegressor,
)
from sklearn.linear_model import LassoCV
from sklearn.pipeline import Pipeline

from deltaks.errors import InputError
from deltaks.screening.learning import exporters
from deltaks.screening.learning.gaussian_process import GaussianProcess
from deltaks.screening.learning.kernel_machines import KernelRidgeCV, ScaledSVR
from deltaks.screening.learning.portable import Stored
from deltaks.screening.learning.preparation import Prepare
from deltaks.screening.learning.scaling import Scaling


@dataclass(frozen=True)
class Model:
    """How to make an estimator, and how to store it once it is fitted."""

    build: Callable[[], Any]
    export: exporters.Exporter = exporters.own
    descriptors: str | None = None  # the set that defines it; the others take any
    prunes: bool = True
    reads_names: bool = False  # of the descriptors


def _neural(architecture: str, descriptors: str | None = None, **settings: Any) -> Model:
    def build() -> Any:
        from deltaks.screening.learning.neural import NeuralRegressor

        return NeuralRegressor(architecture, **settings)

    # Pruning would scramble the CNN's matrix.
    return Model(build, descriptors=descriptors, prunes=architecture != "cnn", reads_names=True)


def _gradient_boosting() -> Any:
    """The transfer-learning paper's depth, size and subsample.

    Its rate of 0.01 and its least split, half of the rows, would leave the fit unfinished.
    """
    return GradientBoostingRegressor(
        max_depth=6, n_estimators=500, subsample=0.7, learning_rate=0.03, max_features=0.3, random_state=0
    )


def _lasso() -> Any:
    return LassoCV(alphas=12, cv=3, max_iter=5000, tol=1e-3, selection="random", random_state=0)


def _blend() -> Any:
    return VotingRegressor([("lightgbm", _lightgbm()), ("kernel", KernelRidgeCV())])


def _lightgbm() -> Any:
    from lightgbm import LGBMRegressor

    return LGBMRegressor(
        n_estimators=400, learning_rate=0.06, min_child_samples=3, colsample_bytree=0.4, extra_trees=True,
        n_jobs=1, verbose=-1,
    )  # fmt: skip


def _xgboost() -> Any:
    from xgboost import XGBRegressor

    return XGBRegressor(n_estimators=400, learning_rate=0.06, subsample=0.8, colsample_bytree=0.5, n_jobs=1)


MODELS = {
    "median": Model(partial(DummyRegressor, strategy="median"), exporters.constant),
    "lasso": Model(_lasso, exporters.linear),
    "svr": Model(ScaledSVR),
    "kernel-ridge": Model(KernelRidgeCV),
    "gaussian-process": Model(GaussianProcess),
    "random-forest": Model(
        partial(RandomForestRegressor, max_features=0.33, random_state=0), exporters.forest
    ),
    "extra-trees": Model(partial(ExtraTreesRegressor, max_features=0.5, random_state=0), exporters.forest),
    "gbr": Model(_gradient_boosting, exporters.boosted_trees),
    "xgboost": Model(_xgboost, exporters.xgboost),
    "lightgbm": Model(_lightgbm, exporters.lightgbm),
    "blend": Model(_blend, exporters.mean_of(exporters.lightgbm, exporters.own)),
    "mlp": _neural("mlp"),
    "deep-ensemble": _neural("mlp", members=5, epochs=60),
    "resnet": _neural("resnet", epochs=60),
    "pinn": _neural("pinn"),
    "transformer": _neural("transformer", epochs=60),
    "cnn": _neural("cnn", "magpie", loss="mae", learning_rate=0.003),
    "elemnet": _neural("elemnet", "fractions", loss="mae", learning_rate=0.002),
}
OWN_DESCRIPTORS = {name: model.descriptors for name, model in MODELS.items() if model.descriptors}


def estimator(name: str, prune: float | None = 0.98, **settings: Any) -> Pipeline:
    """The model called `name`, behind `Prepare`. `settings` are its scikit-learn parameters."""
    if name not in MODELS:
        raise InputError(f"no model is called '{name}': choose from {', '.join(MODELS)}")
    model = MODELS[name]
    prepare = Prepare(prune if model.prunes else None)
    if model.reads_names:  # the boosting libraries, by contrast, refuse many names
        prepare.set_output(transform="pandas")
    return Pipeline([("prepare", prepare), ("model", model.build().set_params(**settings))])


def export(name: str, pipeline: Pipeline) -> tuple[Scaling, Stored]:
    """A fitted `estimator(name)` as plain arrays."""
    return pipeline["prepare"].scaling_, MODELS[name].export(pipeline["model"])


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
