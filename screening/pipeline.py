"""`screen`: from candidates to one row of predictions each."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.model.catalog import shipped_elements
from deltaks.screening import shipped
from deltaks.screening.chemistry.sites import EMPTY, B, Sites
from deltaks.screening.electronic import columns as electronic
from deltaks.screening.energetics.model import Prediction
from deltaks.screening.estimate import Estimate
from deltaks.screening.learning import intervals
from deltaks.screening.regressor import Regressor
from deltaks.screening.species import INDEX, ORGANICS, SYMBOLS, VACANCY, properties
from deltaks.screening.tables.candidates import as_table, read_sites
from deltaks.screening.tolerance import site_factors

if TYPE_CHECKING:
    from ase import Atoms

Columns = dict[str, Any]
Models = Iterable[Regressor | str | Path]
_CHUNK = 20_000


def screen(
    candidates: pd.DataFrame | Iterable[str] | str, models: Models = (), formula_column: str | None = None
) -> pd.DataFrame:
    """Predictions for each formula's lowest perovskite form, after the table's own columns.

    `models` are more regressors, as `fit` saves them. A row that cannot be read has its cause in `error`.
    """
    table, regressors = as_table(candidates), _load(models)
    parts = []
    for start in range(0, max(len(table), 1), _CHUNK):
        chunk = table.iloc[start : start + _CHUNK]
        formulas, sites = read_sites(chunk, formula_column)
        prediction = shipped.energetics().predict(sites)
        columns = _columns(sites, prediction, prediction.estimates()["band_gap"], regressors, chunk)
        parts.append(_frame(formulas, columns))
    return beside(table, pd.concat(parts, ignore_index=True))


def screen_structures(
    structures: Sequence[Atoms | InputError], names: Sequence[str] | None = None, models: Models = ()
) -> pd.DataFrame:
    """As `screen`, for each structure as it is. `polymorph_rank` 1 is the lowest of its composition."""
    from deltaks.screening.chemistry.structures import is_disordered, structure_sites
    from deltaks.screening.energetics import geometry_network

    formulas, sites, perovskite = structure_sites(structures)
    prediction = shipped.energetics().predict(sites)
    frames: list[Any] = list(structures)
    of_formula = prediction.estimates()["band_gap"]
    rows = [
        i for i in np.flatnonzero(~np.isnan(prediction.values).any(axis=1)) if not is_disordered(frames[i])
    ]
    if rows:
        weights, chosen = shipped.geometry(), [frames[i] for i in rows]
        values, signs = geometry_network.corrected(weights, chosen, prediction, perovskite, rows)
        prediction.values[rows] = values
        prediction.half_width[rows] = np.column_stack(
            [intervals.half_width(w, signs) for w in weights["widths"]]
        )
        prediction.alloy[rows] = False
    used = np.isin(np.arange(len(sites)), rows)
    columns = _columns(
        sites, prediction, of_formula, _load(models), None, ~perovskite & ~sites.vacancy_ordered
    )
    energy = pd.Series(prediction.values[:, 0]).where(used).round(4)
    extra = {
        "is_perovskite": pd.Series(perovskite, dtype="boolean").where(sites.valid & ~sites.vacancy_ordered),
        "structure_used": used,
        "polymorph_rank": energy.groupby(pd.Series(sites.keys(), dtype=object))
        .rank(method="min")
        .astype("Int64"),
    }
    result = _frame(formulas, extra | columns)
    return result if names is None else beside(pd.DataFrame({"file": names}), result)


def _load(models: Models) -> list[Regressor]:
    models = [models] if isinstance(models, str | Path | Regressor) else models
    return [model if isinstance(model, Regressor) else Regressor.load(model) for model in models]


def _frame(formulas: list[str], columns: Columns) -> pd.DataFrame:
    def column(values: Any) -> Any:
        if not isinstance(values, np.ndarray):
            return values
        return (
            values.round(4) if values.dtype.kind == "f" else pd.Series(values, dtype=values.dtype, copy=False)
        )

    named = {"formula": pd.Series(formulas, dtype=object)} | {
        name: column(own) for name, own in columns.items()
    }
    return pd.DataFrame(named, copy=False)


def beside(table: pd.DataFrame, result: pd.DataFrame) -> pd.DataFrame:
    """The user's columns, then ours. One of theirs that has a name of ours gets the ending `_input`."""
    result = result.set_axis(table.index)
    if (
        list(table.columns).count("formula") == 1
        and table["formula"].fillna("").tolist() == result.formula.tolist()
    ):
        result = result.drop(columns="formula")
    taken, renamed = {*table.columns, *result.columns}, {}
    for name in result.columns.intersection(table.columns.unique()):
        renamed[name] = f"{name}_input"
        while renamed[name] in taken:
            renamed[name] += "_input"
    return pd.concat([table.rename(columns=renamed), result], axis=1)


def _columns(
    sites: Sites,
    prediction: Prediction,
    of_formula: Estimate,
    regressors: list[Regressor],
    table: pd.DataFrame | None,
    other_form: np.ndarray | bool = False,
) -> Columns:
    """`of_formula` is the `band_gap` before any structure has corrected it."""
    found, neutral = prediction.estimates(), sites.neutral
    others, reports = electronic.estimates(sites, of_formula)
    if (rows := np.flatnonzero(other_form & sites.valid)).size:
        for own in others.values():
            own[rows] = Estimate.withheld(
                np.full(len(rows), "it is no corner-sharing perovskite", dtype=object)
            )
    # A row counts as in the domain by the database models, or by any other where those give no number.
    energy = found["formation_energy"]
    in_domain = np.where(
        np.isnan(energy.value), np.any([own.in_domain for own in others.values()], axis=0), energy.in_domain
    )
    found |= others
    notes = [np.where(sites.valid, prediction.withheld, "")]
    for regressor in regressors:
        if (name := f"{regressor.target}_predicted") in found:
            raise InputError(f"two of the models predict {regressor.target}")
        found[name] = own = regressor.checked_estimate(sites, table)
        notes.append(np.where(sites.valid & np.isnan(own.value), own.note, ""))
    columns: Columns = {}
    for name, own in found.items():
        columns |= own.columns(name)
        if name == "experimental_gap":
            columns["experimental_gap_reports"] = reports
    columns |= site_factors(sites)
    simple = sites.valid & ~sites.vacancy_ordered
    columns["perovskite_probability"] = np.where(
        simple, shipped.perovskite_probability(columns["tau"]), np.nan
    )
    columns["other_polymorph_probability"] = prediction.other_polymorph
    columns["b_electronegativity"] = sites.mean(
        properties()["electronegativity"].fillna(0).to_numpy()[sites.species], B
    )
    columns["charge_balanced"] = neutral
    columns["lead_free"] = sites.valid & (sites.species != INDEX["Pb"]).all(axis=1)
    columns["in_domain"] = in_domain
    columns["delta_covered"] = sites.valid & (_delta_species()[sites.species] | (sites.site == EMPTY)).all(
        axis=1
    )
    remarks = {
        "another polymorph is likely lower": prediction.other_polymorph > 0.5,
        "no oxidation states make it neutral": sites.valid & ~neutral,
        "alloy: energies and band_gap are means over ordered end members": prediction.alloy,
        "vacancy-ordered: no data supports a band_gap, tau or either probability": sites.vacancy_ordered,
        "tau is undefined, since A is no larger than B": simple & np.isnan(columns["tau"]),
    }
    notes += [np.array(["", text], dtype=object)[flag.astype(int)] for text, flag in remarks.items()]
    return columns | {"note": _join(notes), "error": pd.Series(sites.error, dtype=object)}


def _delta_species() -> np.ndarray:
    elements = shipped_elements()
    covered = np.array([set(ORGANICS[s].atoms if s in ORGANICS else [s]) <= elements for s in SYMBOLS])
    covered[VACANCY] = True
    return covered


def _join(notes: list[np.ndarray]) -> pd.Series:
    text = notes[0].copy()
    for note in notes[1:]:
        rows = note != ""
        text[rows] = np.where(text[rows] == "", note[rows], text[rows] + "; " + note[rows])
    codes, unique = pd.factorize(text)  # so that a million rows share a few strings
    return pd.Series(unique[codes], dtype=object)
