"""The table of halide perovskites that Δ-KS has computed, and the models that are fitted to such tables."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from deltaks.screening import descriptors, shipped
from deltaks.screening.regressor import Regressor, freeze
from deltaks.screening.sites import A, Sites, assign
from deltaks.screening.species import FIRST_ORGANIC, INDEX

GAPS = "hybrid_gap", "hybrid_gap_soc"


def screened(sites: Sites) -> descriptors.Columns:
    """The database models' predictions, with caesium standing in for a molecule, which they never saw."""
    inorganic = replace(sites, species=np.where(sites.species >= FIRST_ORGANIC, INDEX["Cs"], sites.species))
    prediction = shipped.energetics().predict(inorganic)
    return dict(
        zip(
            ("screened formation_energy", "screened e_above_hull", "screened band_gap"),
            prediction.values.T,
            strict=True,
        )
    )


def predicted_gaps(sites: Sites, described: pd.DataFrame | None = None) -> descriptors.Columns:
    """With no regard to their domain: a dopant that the table lacks hardly moves them."""
    described = descriptors.describe(sites, "halide") if described is None else described
    models = {name: shipped.halide_model(name) for name in GAPS}
    return {name: models[name].evaluate(models[name].inputs(sites, described=described)) for name in GAPS}


def measured(sites: Sites, gaps: descriptors.Columns) -> descriptors.Columns:
    """What `experimental_gap` is calibrated on."""
    organic = sites.mean((sites.species >= FIRST_ORGANIC).astype(float), A)
    return gaps | {"A organic fraction": organic} | descriptors.SETS["occupancy"](sites)


def calibrated_gap(sites: Sites, computed: pd.DataFrame) -> np.ndarray:
    """`experimental_gap` from computed gaps in place of predicted ones."""
    model = shipped.halide_model("experimental_gap")
    described = pd.DataFrame(measured(sites, {name: computed[name].to_numpy() for name in GAPS}))
    return model.evaluate(model.inputs(sites, described=described))


def supported(sites: Sites) -> dict[str, np.ndarray]:
    """Value, low and high of each of `shipped.HALIDE_COLUMNS`, only for compositions close to its data."""
    models = {name: shipped.halide_model(name) for name in shipped.HALIDE_COLUMNS}
    results = {name: np.full((3, len(sites)), np.nan) for name in models}
    covered = models["experimental_gap"].covers(sites) | models["hybrid_gap"].covers(sites)
    if len(rows := np.flatnonzero(sites.neutral & covered)):
        sites = sites[rows]
        described = descriptors.describe(sites, "halide")
        for name, model in models.items():
            calibrated = name == "experimental_gap"
            inputs = (
                pd.DataFrame(measured(sites, predicted_gaps(sites, described))) if calibrated else described
            )
            found = model.predict(sites, described=inputs)
            known = found.in_domain | (calibrated & np.isfinite(results["hybrid_gap"][0, rows]))
            results[name][:, rows] = np.where(known, found[["value", "low", "high"]].to_numpy().T, np.nan)
    return results


def computed() -> pd.DataFrame:
    return pd.read_csv(shipped.FOLDER / "halide_perovskites.csv", index_col="formula")


@cache
def table() -> pd.DataFrame:
    """By formula: what Δ-KS gave, and the gap that a measurement should give."""
    rows = computed()
    return rows.assign(experimental_gap=calibrated_gap(assign(rows.index), rows))


def regressor(values: pd.Series, folds: int | None = None) -> Regressor:
    """A Gaussian process for a column by formula. Its intervals come from `folds`, or leave one row out."""
    from deltaks.screening.estimators import estimator
    from deltaks.screening.evaluation import grouped_folds, out_of_fold, score

    sites, y, pipeline = assign(values.index), values.to_numpy(float), estimator("gaussian-process")
    x = descriptors.describe(sites, "halide")
    fold = grouped_folds([sites.keys()], folds) if folds else np.arange(len(y))
    pipeline.fit(x, y)
    predicted = out_of_fold(pipeline, x, y, fold) if folds else pipeline["model"].left_out_
    header = {"target": values.name, "model": "gaussian-process", "descriptors": "halide", "features": []}
    scores, nonnegative = {"rows": len(y), **score(y, predicted)}, "energy" not in str(values.name)
    return freeze(pipeline, sites, x, predicted - y, fold, nonnegative=nonnegative, scores=scores, **header)
