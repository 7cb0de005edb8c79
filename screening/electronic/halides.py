"""The table of halide perovskites that Δ-KS has computed, and the models that are fitted to such tables."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.chemistry.sites import Sites, assign
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic import measured
from deltaks.screening.electronic.descriptors import GAPS
from deltaks.screening.learning.model import Trial
from deltaks.screening.regressor import Regressor, freeze

COLUMNS = *GAPS, "decomposition_energy", "bulk_modulus"
FOLDS = 10
# In eV/atom. Users count a compound as stable up to the first; the hull has to exceed the second to overrule.
NEARLY_STABLE, SURE_HULL_DISTANCE = 0.02, 0.03
BEYOND_HALIDES = "the databases' hull has lower phases, such as oxidised ones, than the competing halides"


@cache
def halide_model(name: str) -> Regressor:
    return Regressor.load(shipped.FOLDER / f"{name}.safetensors")


def contradicted(decomposition_energy: np.ndarray, hull_distance: np.ndarray) -> np.ndarray:
    """Where stability among halides is no stability: In(I), for one, oxidises and leaves the metal."""
    return (decomposition_energy <= NEARLY_STABLE) & (hull_distance > SURE_HULL_DISTANCE)


def calibrated_gap(sites: Sites, gaps: pd.DataFrame) -> np.ndarray:
    """`experimental_gap` from computed gaps in place of predicted ones."""
    x = measured.descriptors(sites, {name: gaps[name].to_numpy() for name in GAPS})
    return measured.model().from_hybrid.predict(x)[0]


def hull_distance(sites: Sites) -> np.ndarray:
    """With caesium in place of a molecule."""
    return describe(sites, "halide")["screened e_above_hull"].to_numpy()


def computed() -> pd.DataFrame:
    return pd.read_csv(shipped.FOLDER / "halide_perovskites.csv", index_col="formula")


@cache
def table() -> pd.DataFrame:
    """By formula, as a campaign would list them: with the measured gap, and checked against the hull."""
    rows = computed()
    sites = assign(rows.index)
    hull = hull_distance(sites)
    energies = rows.decomposition_energy.mask(contradicted(rows.decomposition_energy.to_numpy(), hull), hull)
    return rows.assign(experimental_gap=calibrated_gap(sites, rows), decomposition_energy=energies)


def regressor(values: pd.Series, refit: bool = False) -> Regressor:
    """A Gaussian process for a column by formula, with intervals from compounds and families held out.

    Without `refit`, the folds keep the settings of the whole fit, which is quick and a little hopeful.
    """
    from sklearn.base import clone

    from deltaks.screening.estimators import estimator, export
    from deltaks.screening.evaluation import grouped_folds, score

    sites, y = assign(values.index), values.to_numpy(float)
    x, trials = describe(sites, "halide"), []
    pipeline = estimator("gaussian-process").fit(x, y)
    process = pipeline["model"].process_
    for labels in sites.keys(), sites.families():
        if len(set(labels)) < 2:
            continue
        folds, found = grouped_folds([labels], FOLDS), np.zeros((2, len(y)))
        for held in (folds == fold for fold in np.unique(folds)):
            if refit or len(process.y) < len(y):
                found[:, held] = clone(pipeline).fit(x[~held], y[~held]).predict(x[held], return_std=True)
            else:
                others = replace(process, x=process.x[~held], y=y[~held], source=process.source[~held])
                found[:, held] = others.predict(process.x[held])
        trials.append(Trial(found[0] - y, folds, found[1]))
    return freeze(
        *export("gaussian-process", pipeline), sites, x, trials, process,
        target=values.name, model="gaussian-process", descriptors="halide", features=[],
        nonnegative="energy" not in str(values.name),
        scores={"rows": len(y), **score(y, y + trials[0].errors)},
    )  # fmt: skip
