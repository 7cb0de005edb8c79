"""`explain`: SHAP values of the model that made a prediction, in named descriptors."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening import shipped
from deltaks.screening.chemistry.descriptors import site_of
from deltaks.screening.chemistry.sites import Sites
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.electronic import columns as electronic
from deltaks.screening.electronic import halides, measured
from deltaks.screening.energetics import network
from deltaks.screening.energetics.members import decompose
from deltaks.screening.learning.shapley import BACKGROUND, Explanation, Subject, attribute
from deltaks.screening.regressor import Regressor
from deltaks.screening.tables.candidates import as_table, read_sites


def _site_network(target: str, sites: Sites) -> Subject:
    model, index = shipped.energetics(), network.TARGETS.index(target)
    found = model.predict(sites).estimates()[target]
    causes = np.where(np.isnan(found.value), found.note, "")

    def inputs(rows: np.ndarray) -> tuple[np.ndarray, Callable]:
        members = decompose(sites[rows])
        return network.describe(members.species, model.hull).astype(float), lambda v: members.mix(
            v, len(rows)
        )

    background = network.describe(model.reference[:BACKGROUND].astype(int), model.hull).astype(float)
    return Subject(
        lambda x: model.ensemble.predict(x)[0][:, index], list(network.NAMES), background, causes, inputs
    )


def _regressor(model: Regressor, sites: Sites, table: pd.DataFrame, causes: np.ndarray) -> Subject:
    def inputs(rows: np.ndarray) -> tuple[np.ndarray, Callable]:
        return model.inputs(sites[rows], table.iloc[rows]), lambda values: values

    return Subject(model.evaluate, model.columns, model.arrays["reference"][:BACKGROUND], causes, inputs)


def _electronic(target: str, sites: Sites, table: pd.DataFrame) -> Subject:
    band_gap = shipped.energetics().predict(sites).estimates()["band_gap"]
    found = electronic.estimates(sites, band_gap)[0][target]
    no_model = np.isnan(found.value) | np.isin(found.note, [halides.BEYOND_HALIDES, electronic.ONLY_REPORTS])
    causes = np.where(no_model, found.note, "")
    if target != measured.NAME:
        return _regressor(halides.halide_model(target), sites, table, causes)
    # The measured gap has two models, and that of the first usable row is explained.
    gaps = measured.model()
    near = electronic.near_the_table(sites, gaps.from_hybrid.known)
    hybrid = bool(near[no_model.argmin()]) if len(sites) else True
    causes[(near != hybrid) & ~no_model] = "its gap starts from another computed one than the first row's"
    calibration = gaps.from_hybrid if hybrid else gaps.from_semilocal
    scaling = calibration.scaling

    def inputs(rows: np.ndarray) -> tuple[np.ndarray, Callable]:
        if hybrid:
            start = electronic.from_hybrid(sites, rows, describe(sites[rows], "halide"))[0]
        else:
            start = electronic.from_semilocal(sites, rows, band_gap)
        return scaling.filled(start.x), np.asarray

    def function(x: np.ndarray) -> np.ndarray:
        return calibration.predict(pd.DataFrame(x, columns=scaling.columns))[0].clip(min=0)

    background = np.random.default_rng(0).permutation(calibration.process.x)[:BACKGROUND]
    return Subject(function, scaling.columns, background * scaling.span + scaling.offset, causes, inputs)


def explain(
    candidates: pd.DataFrame | Iterable[str] | str,
    target: str = "formation_energy",
    model: Regressor | str | Path | None = None,
    most: int = 200,
    formula_column: str | None = None,
    first: int = 0,
) -> Explanation:
    """Explain a shipped `target`, or a `model` that `fit` saved.

    Of more than `most` rows, the one at position `first` and a random sample are explained. Compounds are
    compared with a sample of the list itself, or of the training data if the list is short.
    """
    table = as_table(candidates).reset_index(drop=True)
    table = table.iloc[np.argsort(table.index != first, kind="stable")]
    if len(table) > 100 * most:  # there is no need to read a million formulas to sample a few
        table = pd.concat([table[:1], table[1:].sample(100 * most - 1, random_state=0).sort_index()])
    formulas, sites = read_sites(table, formula_column)
    if model is not None:
        model = model if isinstance(model, Regressor) else Regressor.load(model)
        target, subject = model.target, _regressor(model, sites, table, model.withheld(sites))
    elif target in network.TARGETS:
        subject = _site_network(target, sites)
    elif target in electronic.NAMES:
        subject = _electronic(target, sites, table)
    else:
        known = ", ".join([*network.TARGETS, *electronic.NAMES])
        raise InputError(f"no model predicts '{target}': choose from {known}")
    causes = np.where(sites.valid, subject.causes, sites.error)
    listed = pd.DataFrame({"formula": formulas, "cause": causes}, index=table.index)
    result = attribute(target, subject, listed, most, site_of)
    if model is None and target == "formation_energy":
        # Members with spectators have other competing phases than the compound itself.
        energies = (
            shipped.energetics().predict(sites[table.index.get_indexer(result.values.index)]).values[:, 0]
        )
        result.values[network.OVERALL[0]] += energies - result.prediction
    return result
