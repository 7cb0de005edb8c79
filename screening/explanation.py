"""`explain`: SHAP values of the model that made a prediction, in named descriptors."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening import shipped
from deltaks.screening.chemistry.descriptors import site_of
from deltaks.screening.chemistry.sites import Sites
from deltaks.screening.electronic import halides
from deltaks.screening.energetics import network
from deltaks.screening.energetics.members import decompose
from deltaks.screening.learning.shapley import BACKGROUND, Explanation, Subject, attribute
from deltaks.screening.regressor import Regressor
from deltaks.screening.tables.candidates import as_table, read_sites


def _site_network(target: str, sites: Sites) -> Subject:
    model, index = shipped.energetics(), network.TARGETS.index(target)
    causes = model.withheld(sites)
    if target == "band_gap":
        causes[sites.vacancy_ordered] = "no data supports a band_gap of a vacancy-ordered compound"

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
    elif target in halides.COLUMNS:
        missing = np.isnan(halides.supported(sites)[target][0])
        causes = np.where(missing, f"no data supports a {target} of this composition", "").astype(object)
        subject = _regressor(halides.halide_model(target), sites, table, causes)
    else:
        known = ", ".join([*network.TARGETS, *halides.COLUMNS])
        raise InputError(f"no model predicts '{target}': choose from {known}")
    causes = np.where(sites.valid, subject.causes, sites.error)
    listed = pd.DataFrame({"formula": formulas, "cause": causes}, index=table.index)
    return attribute(target, subject, listed, most, site_of)
