"""`piezo suggest`: the next few samples to make."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import ndtr

from deltaks.errors import InputError
from deltaks.screening.piezo.acquisition import merit, spread_out
from deltaks.screening.piezo.bounds import Bounds, expand
from deltaks.screening.piezo.columns import CONDITIONS
from deltaks.screening.piezo.composition import is_balanced, parse_ceramic
from deltaks.screening.piezo.model import Family, PiezoModel
from deltaks.screening.piezo.prediction import ESTIMATED, predict_samples, rounded
from deltaks.screening.piezo.response import MEDIAN, Distribution
from deltaks.screening.piezo.samples import Samples, concatenate, read_samples, series
from deltaks.screening.pipeline import beside
from deltaks.screening.tables.candidates import as_table


@dataclass(frozen=True)
class Suggestions:
    proposals: pd.DataFrame  # best first
    candidates: pd.DataFrame  # all that were weighed; `excluded` says why one could not be proposed
    ranked: bool  # False if d33 is only a median, and the proposals merely fill the bounds
    min_td: float | None
    remarks: list[str]
    min_tc: float | None = None


def _calibrated(family: Family, target: str, samples: Samples, source: np.ndarray) -> Distribution:
    response = family.responses[target]
    distribution = response.distribution(family.inputs(samples), source)
    return replace(distribution, sd=distribution.sd * response.stretch * family.widening(samples, target))


def _places(samples: Samples) -> np.ndarray:
    return np.hstack([samples.sites, samples.values[list(CONDITIONS)].fillna(0)])


def _already_made(samples: Samples, made: Samples) -> np.ndarray:
    """The same composition, under the same value of each condition that the candidates state."""
    both = concatenate([samples, made])
    stated = [name for name in CONDITIONS if samples.values[name].notna().any()]
    keys = both.keys(stated)
    return np.isin(keys[: len(samples)], keys[len(samples) :])


def _exclude(excluded: np.ndarray, rows: np.ndarray, cause: str | np.ndarray, advice: str = "") -> None:
    rows = rows & (excluded == "")
    excluded[rows] = cause if isinstance(cause, str) else cause[rows]
    if (excluded != "").all():
        raise InputError(f"no candidate is left: {pd.Series(excluded[rows]).mode()[0]}{advice}")


def _reasons(result: pd.DataFrame, target: str) -> np.ndarray:
    """The part of each row's note that concerns a target."""
    after_its_name = rf"(?:^|; )(?:\w+, )*{target}(?:, \w+)*: ([^;]*)"
    return result.note.str.extract(after_its_name)[0].fillna("").to_numpy(object)


def suggest(
    formulas: pd.DataFrame | Iterable[str] | str,
    bounds: Bounds | None = None,
    count: int = 5,
    min_td: float | None = None,
    model: PiezoModel | str | Path | None = None,
    extrapolate: bool = False,
    formula_column: str | None = None,
    min_tc: float | None = None,
) -> Suggestions:
    """Propose balanced candidates of high d33, as in `suggest("(1-x)BNT-xBT", {"x": (0, 0.12)})`."""
    if count < 1 or not np.isfinite([min_td or 0, min_tc or 0]).all():
        raise InputError("suggest needs a count of at least 1, and a minimum Td or Tc that is a number")
    table, loaded = expand(as_table(formulas), bounds or {}, False, formula_column), PiezoModel.load(model)
    table = table.reset_index(drop=True)
    samples = read_samples(table, formula_column, targets=False)
    result = predict_samples(samples, loaded)
    excluded = np.full(len(table), "", dtype=object)
    _exclude(excluded, result.error.to_numpy() != "", result.error.to_numpy())
    _exclude(excluded, result.d33.isna().to_numpy(), "no d33: " + _reasons(result, "d33"))
    written = zip(samples.text("formula"), series(table), excluded, strict=False)
    charged = np.array(
        [not cause and not is_balanced(parse_ceramic(text, values)) for text, values, cause in written]
    )
    _exclude(excluded, charged, "not charge-balanced", "; write vacancies out, and additives as oxides")
    if not extrapolate:
        doubt = np.where(result.d33_basis == "median", "outside the data", _reasons(result, "d33"))
        _exclude(excluded, ~result.in_domain.to_numpy(), doubt, "; --extrapolate allows this")
    name, *others = pd.Series(samples.family[excluded == ""]).value_counts().index
    _exclude(excluded, samples.family != name, f"not of the {name} family, as most candidates are")
    family = loaded.families[name]
    remarks = [f"Only {name} candidates are weighed."] if others else []
    if family.has_estimated_tc:
        remarks.append(f"The values of Tc are {ESTIMATED}.")
    made = family.data[family.data.text("source") == loaded.home]
    _exclude(excluded, _already_made(samples, made), "already made")
    source, chance = loaded.sources(samples), np.ones(len(table))
    for target, minimum in (("td", min_td), ("tc", min_tc)):
        if minimum is None:
            continue
        symbol = target.capitalize()
        if target not in family.responses:
            raise InputError(f"there are no {symbol} data for the {name} family: add some with piezo fit")
        if family.responses[target].kind == MEDIAN:
            remarks.append(
                f"No model of {symbol} beats the median, so the minimum {symbol} could not be applied."
            )
            continue
        unknown = result[target].isna().to_numpy()
        _exclude(excluded, unknown, f"no {symbol}: " + _reasons(result, target))
        temperature = _calibrated(family, target, samples, source)
        above = np.where(unknown, np.nan, ndtr((temperature.mean - minimum) / temperature.sd))
        result[f"{target}_above_minimum"] = above
        _exclude(excluded, ~(above >= 0.5), f"{symbol} is not predicted to reach {minimum:g} °C")
        chance *= above
    _exclude(excluded, result.past_cliff.to_numpy() > 0.5, "likely past the cliff")
    rows, ranked = np.flatnonzero(excluded == ""), family.responses["d33"].kind != MEDIAN
    worth = np.ones(len(rows))
    if ranked:
        distribution = _calibrated(family, "d33", samples[rows], source[rows])
        worth = merit(distribution) * chance[rows]
    else:
        remarks.append(
            f"No model of d33 beats the {name} median: these proposals only spread over the bounds."
        )
    chosen = rows[spread_out(worth, _places(samples[rows]), count)]
    result = result.drop(columns="error").assign(excluded=excluded)
    candidates = beside(table, rounded(result))
    proposals = candidates.iloc[chosen].drop(columns="excluded").reset_index(drop=True)
    return Suggestions(proposals, candidates, ranked, min_td, remarks, min_tc)
