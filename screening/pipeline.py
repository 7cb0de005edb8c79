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
from deltaks.screening.electronic import halides
from deltaks.screening.energetics.model import FLOOR, Prediction
from deltaks.screening.energetics.network import TARGETS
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
        parts.append(
            _frame(formulas, _columns(sites, shipped.energetics().predict(sites), regressors, chunk))
        )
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
    rows = [
        i for i in np.flatnonzero(~np.isnan(prediction.values).any(axis=1)) if not is_disordered(frames[i])
    ]
    if rows:
        formula = np.column_stack([prediction.values, prediction.competing, perovskite])[rows]
        weights = shipped.geometry()
        values = np.maximum(geometry_network.predict(weights, [frames[i] for i in rows], formula), FLOOR)
        signs = geometry_network.difficulty(values, formula, prediction.half_width[rows])
        prediction.values[rows] = values
        prediction.half_width[rows] = np.column_stack(
            [intervals.half_width(w, signs) for w in weights["widths"]]
        )
        prediction.alloy[rows] = False
    used = np.isin(np.arange(len(sites)), rows)
    columns = _columns(sites, prediction, _load(models), None, ~perovskite & ~sites.vacancy_ordered)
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
    return pd.DataFrame({"formula": pd.Series(formulas, dtype=object), **columns}).round(4)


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


def _interval(name: str, value: Any, low: Any, high: Any) -> Columns:
    return {name: value, f"{name}_low": low, f"{name}_high": high}


def _columns(
    sites: Sites,
    prediction: Prediction,
    regressors: list[Regressor],
    table: pd.DataFrame | None,
    other_form: np.ndarray | bool = False,
) -> Columns:
    columns: Columns = {}
    for name, value, width, floor in zip(
        TARGETS, prediction.values.T, prediction.half_width.T, FLOOR, strict=True
    ):
        columns |= _interval(name, value, np.maximum(value - width, floor), value + width)
    neutral = sites.neutral
    for name, values in halides.supported(sites).items():
        columns |= _interval(name, *np.where(other_form, np.nan, values))
    notes = [prediction.withheld]
    for regressor in regressors:
        own = regressor.predict(sites, table)
        name = f"{regressor.target}_predicted"
        if name in columns:
            raise InputError(f"two of the models predict {regressor.target}")
        columns |= _interval(name, own.value, own.low, own.high) | {f"{name}_in_domain": own.in_domain}
        notes.append(own.note.to_numpy(object))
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
    columns["in_domain"] = prediction.in_domain
    columns["delta_covered"] = sites.valid & (_delta_species()[sites.species] | (sites.site == EMPTY)).all(
        axis=1
    )
    remarks = {
        "another polymorph is likely lower": prediction.other_polymorph > 0.5,
        "no oxidation states make it neutral": sites.valid & ~neutral,
        "alloy: energies and band_gap are means over ordered end members": prediction.alloy,
        "vacancy-ordered: no data supports a band_gap": sites.vacancy_ordered,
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
