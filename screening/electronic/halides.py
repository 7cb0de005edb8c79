"""The table of halide perovskites that Δ-KS has computed, and the models that are fitted to such tables."""

from functools import cache

import numpy as np
import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.chemistry.descriptors import Columns, occupancy_set
from deltaks.screening.chemistry.sites import A, Sites, assign
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic.descriptors import GAPS
from deltaks.screening.regressor import Regressor, freeze
from deltaks.screening.species import FIRST_ORGANIC

COLUMNS = "hybrid_gap", "hybrid_gap_soc", "experimental_gap", "decomposition_energy", "bulk_modulus"


@cache
def halide_model(name: str) -> Regressor:
    return Regressor.load(shipped.FOLDER / f"{name}.safetensors")


def predicted_gaps(sites: Sites, described: pd.DataFrame | None = None) -> Columns:
    """With no regard to their domain: a dopant that the table lacks hardly moves them."""
    described = describe(sites, "halide") if described is None else described
    models = {name: halide_model(name) for name in GAPS}
    return {name: models[name].evaluate(models[name].inputs(sites, described=described)) for name in GAPS}


def measured(sites: Sites, gaps: Columns) -> Columns:
    """What `experimental_gap` is calibrated on."""
    organic = sites.mean((sites.species >= FIRST_ORGANIC).astype(float), A)
    return gaps | {"A organic fraction": organic} | occupancy_set(sites)


def calibrated_gap(sites: Sites, computed: pd.DataFrame) -> np.ndarray:
    """`experimental_gap` from computed gaps in place of predicted ones."""
    model = halide_model("experimental_gap")
    described = pd.DataFrame(measured(sites, {name: computed[name].to_numpy() for name in GAPS}))
    return model.evaluate(model.inputs(sites, described=described))


def supported(sites: Sites) -> dict[str, np.ndarray]:
    """Value, low and high of each of `COLUMNS`, only for compositions close to its data."""
    models = {name: halide_model(name) for name in COLUMNS}
    results = {name: np.full((3, len(sites)), np.nan) for name in models}
    covered = models["experimental_gap"].covers(sites) | models["hybrid_gap"].covers(sites)
    if len(rows := np.flatnonzero(sites.neutral & covered)):
        sites = sites[rows]
        described = describe(sites, "halide")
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
    from deltaks.screening.estimators import estimator, export
    from deltaks.screening.evaluation import grouped_folds, out_of_fold, score

    sites, y, pipeline = assign(values.index), values.to_numpy(float), estimator("gaussian-process")
    x = describe(sites, "halide")
    fold = grouped_folds([sites.keys()], folds) if folds else np.arange(len(y))
    pipeline.fit(x, y)
    predicted = out_of_fold(pipeline, x, y, fold) if folds else pipeline["model"].left_out_
    header = {"target": values.name, "model": "gaussian-process", "descriptors": "halide", "features": []}
    scores, nonnegative = {"rows": len(y), **score(y, predicted)}, "energy" not in str(values.name)
    return freeze(
        *export("gaussian-process", pipeline),
        sites,
        x,
        predicted - y,
        fold,
        nonnegative=nonnegative,
        scores=scores,
        **header,
    )
