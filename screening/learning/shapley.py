"""SHAP values of any function of descriptors (Lundberg and Lee, NeurIPS 30, 4765 (2017))."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import combinations

import numpy as np
import pandas as pd

from deltaks.errors import InputError

Function = Callable[[np.ndarray], np.ndarray]
BACKGROUND = 12
_INTERACTING = 8


@dataclass(frozen=True)
class Explanation:
    """Tables have a row per explained compound, indexed by its position among the candidates."""

    target: str
    formulas: pd.Series
    base: float  # the mean prediction for the background compounds
    values: pd.DataFrame  # SHAP values; with `base`, they add up to the prediction
    descriptors: pd.DataFrame
    interactions: pd.DataFrame  # mean size of the pair terms of the leading descriptors
    skipped: pd.DataFrame  # formula and cause, for rows without a prediction
    group_of: Callable[[str], str]

    @property
    def prediction(self) -> pd.Series:
        return self.base + self.values.sum(axis=1)

    def by_group(self) -> pd.DataFrame:
        return self.values.T.groupby(self.group_of).sum().T

    def table(self) -> pd.DataFrame:
        head = pd.DataFrame({"formula": self.formulas, "prediction": self.prediction, "base": self.base})
        return pd.concat([head, self.by_group().add_prefix("sum: "), self.values], axis=1)


def shapley(function: Function, x: np.ndarray, background: np.ndarray) -> tuple[float, np.ndarray]:
    """Base value and SHAP values, from one permutation and its reverse per row. They add up exactly."""
    import shap

    state = np.random.get_state()  # shap seeds and draws from NumPy's global generator
    explainer = shap.PermutationExplainer(
        function, shap.maskers.Independent(background, len(background)), seed=0
    )
    result = explainer(x, max_evals=(2 * x.shape[1] + 1) * max(1, min(8, 40 // len(x))), silent=True)
    np.random.set_state(state)
    return float(result.base_values[0]), result.values


def pair_terms(function: Function, x: np.ndarray, background: np.ndarray, leading: np.ndarray) -> np.ndarray:
    """Mean size of what two descriptors do together beyond what each does alone."""

    def without(*columns: int) -> np.ndarray:
        rows = np.repeat(x, len(background), axis=0)
        rows[:, columns] = np.tile(background[:, columns], (len(x), 1))
        return function(rows).reshape(len(x), -1).mean(axis=1)

    whole, alone = function(x), [without(i) for i in leading]
    terms = np.zeros((len(leading), len(leading)))
    for i, j in combinations(range(len(leading)), 2):
        terms[i, j] = terms[j, i] = np.abs(
            whole - alone[i] - alone[j] + without(leading[i], leading[j])
        ).mean()
    return terms


@dataclass(frozen=True)
class Subject:
    """A model as a function of descriptors. Each composition is a weighted mean of rows of `inputs`."""

    function: Function
    names: list[str]
    background: np.ndarray
    causes: np.ndarray
    inputs: Callable[[np.ndarray], tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]]


def attribute(
    target: str, subject: Subject, listed: pd.DataFrame, most: int, group_of: Callable[[str], str]
) -> Explanation:
    """Explain the first of the `listed` formulas that has no cause against it, and a sample of the others."""
    causes = listed.cause.to_numpy()
    rows = np.flatnonzero(causes == "")
    if not len(rows):
        raise InputError(f"no row has a {target} to explain" + "".join(f": {cause}" for cause in causes[:1]))
    rows = np.r_[rows[0], np.sort(np.random.default_rng(0).permutation(rows[1:])[: most - 1])]
    x, mix = subject.inputs(rows)
    background = subject.background
    if len(x) >= 2 * BACKGROUND:  # then what every candidate shares gets no credit
        background = np.random.default_rng(0).permutation(x)[:BACKGROUND]
    base, values = shapley(subject.function, x, background)
    leading = np.argsort(-np.abs(values).mean(axis=0))[:_INTERACTING]
    names = [subject.names[i] for i in leading]
    pairs = pd.DataFrame(pair_terms(subject.function, x[:100], background, leading), names, names)
    frames = [pd.DataFrame(mix(array), listed.index[rows], subject.names) for array in (values, x)]
    return Explanation(
        target, listed.formula.iloc[rows], base, frames[0], frames[1], pairs, listed[causes != ""], group_of
    )
