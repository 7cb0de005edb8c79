"""`fit`: compare models on a table of your own, and keep the best."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.descriptor_sets import describe
from deltaks.screening.estimators import MODELS, OWN_DESCRIPTORS, estimator, export
from deltaks.screening.evaluation import grouped_folds, out_of_fold, score
from deltaks.screening.learning.model import Trial
from deltaks.screening.regressor import Regressor, freeze
from deltaks.screening.tables.candidates import read_sites
from deltaks.screening.tables.columns import column, is_blank, numbers

if TYPE_CHECKING:
    from ase import Atoms

DEFAULT_MODELS = ("lasso", "kernel-ridge", "random-forest", "lightgbm", "blend")
COMPARED_SETS = ("ong", "magpie", "hybrid", "site", "full")
FEWEST_ROWS, MOST_ROWS = 20, 100_000
FEWEST_LEFT = 5  # rows to fit to, when a family is held out


@dataclass(frozen=True)
class Fit:
    model: Regressor
    models: pd.DataFrame  # cross-validated scores, best first
    descriptor_sets: pd.DataFrame  # the same for each set, all under LightGBM
    rows: pd.DataFrame  # per input row: value, out-of-fold prediction, outlier flags, why it was left out
    columns: pd.DataFrame  # per descriptor: missing values, outliers, correlation with the target, pruning
    x: pd.DataFrame  # descriptors of the rows used


def fit(
    table: pd.DataFrame,
    target: str,
    models: Sequence[str] = DEFAULT_MODELS,
    descriptors: str = "full",
    features: Sequence[str] = (),
    group: str | None = None,
    folds: int = 5,
    prune: float = 0.98,
    compare: Sequence[str] = COMPARED_SETS,
    structures: Sequence[Atoms] | None = None,
    formula_column: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    """Fit `target` from each row's composition, and from its numeric columns `features`.

    Rows of one composition, or with one value in the column `group`, are never split between folds.
    `structures`, one a row, give the `hybrid` set its real cells in the comparison of sets.
    """
    if len(table) > MOST_ROWS:
        raise InputError(f"fit takes at most {MOST_ROWS} rows")
    if folds < 2 or not 0 < prune <= 1:
        raise InputError("fit needs at least 2 folds, and a pruning threshold between 0 and 1")
    names = MODELS if "all" in models else dict.fromkeys(["median", *(name.lower() for name in models)])
    pipelines = {name: estimator(name, prune) for name in names}
    cells = column(table, target)
    extra = pd.DataFrame({str(c.name): numbers(c).to_numpy() for c in (column(table, n) for n in features)})
    if cells.name in extra:
        raise InputError(f"the target {target} cannot be a feature too")
    if empty := [name for name in extra if extra[name].isna().all()]:
        raise InputError(f"the feature column '{empty[0]}' holds no numbers")
    formulas, sites = read_sites(table, formula_column)
    values = numbers(cells).to_numpy()
    causes = np.where(is_blank(cells), f"{cells.name} is missing", f"{cells.name} is not a number")
    left_out = np.where(~sites.valid, sites.error, np.where(np.isnan(values), causes, ""))
    used = np.flatnonzero(left_out == "")
    if len(used) < FEWEST_ROWS:
        why = f" ({pd.Series(left_out[left_out != '']).mode()[0]})" if len(used) < len(table) else ""
        raise InputError(f"fit needs {FEWEST_ROWS} usable rows, and the table has {len(used)}{why}")
    sites, y = sites[used], values[used]
    if np.ptp(y) == 0:
        raise InputError(f"every value of {cells.name} is the same")
    labels: list = [sites.keys()]
    if group:
        named = column(table, group).iloc[used]
        labels.append(named.astype(str).str.strip().str.lower().mask(is_blank(named)))
    fold = grouped_folds(labels, folds)
    nonnegative = bool(y.min() == 0)  # a gap or a hull distance, piled up at its bound

    @cache
    def inputs(name: str, real_cells: bool = False) -> pd.DataFrame:
        frames = [structures[int(i)] for i in used] if real_cells and structures is not None else None
        return describe(sites, name, frames).assign(**{n: extra[n].to_numpy()[used] for n in extra})

    @cache
    def validate(model: str, name: str, real_cells: bool = False) -> np.ndarray:
        progress(f"{model} on the {name} descriptors")
        predicted = out_of_fold(estimator(model, prune), inputs(name, real_cells), y, fold)
        return predicted.clip(min=0 if nonnegative else -np.inf)

    sets = {name: OWN_DESCRIPTORS.get(name, descriptors) for name in pipelines}
    scores = [{"model": m, "descriptors": s, **score(y, validate(m, s, False))} for m, s in sets.items()]
    by_model = pd.DataFrame(scores).sort_values("mae", kind="stable", ignore_index=True)
    by_set = pd.DataFrame(
        [{"descriptors": s, **score(y, validate("lightgbm", s, s == "hybrid"))} for s in compare]
    )
    # The median is there to be compared with; a model that was asked for is never swapped for it.
    best = next((name for name in by_model.model if name != "median"), "median")
    x, predicted = inputs(sets[best], False), validate(best, sets[best], False)
    pipeline = pipelines[best].fit(x, y)
    header = {"target": str(cells.name), "model": best, "descriptors": sets[best], "features": list(extra)}
    header_scores = {"rows": len(y), **score(y, predicted)}
    trials = [Trial(predicted - y, fold)]
    if len(set(sites.families())) > 1:
        progress(f"{best} with whole sets of B ions held out")
        by_family = grouped_folds([sites.families()], folds)
        if np.bincount(by_family).max() <= len(y) - FEWEST_LEFT:
            unseen = out_of_fold(estimator(best, prune), x, y, by_family).clip(
                min=0 if nonnegative else -np.inf
            )
            trials.append(Trial(unseen - y, by_family))
            header_scores["new_family_mae"] = float(np.abs(unseen - y).mean())
    scaling, predictor = export(best, pipeline)
    model = freeze(
        scaling, predictor, sites, x, trials, None, nonnegative=nonnegative, scores=header_scores, **header
    )
    checked = {
        "predicted": predicted,
        "fold": fold,
        "outlier": _outliers(y),
        "large_residual": _outliers(predicted - y),
    }
    rows = pd.DataFrame({"formula": formulas, "value": values}).join(pd.DataFrame(checked, index=used))
    rows = rows.astype({"fold": "Int64"}).assign(left_out=left_out)
    return Fit(model, by_model, by_set, rows, _column_report(x, y, pipeline["prepare"].dropped_), x)


def _outliers(values: np.ndarray) -> np.ndarray:
    """Tukey's far-out values: more than three interquartile ranges beyond a quartile."""
    low, high = np.nanquantile(values, [0.25, 0.75])
    return (high > low) & ((values < low - 3 * (high - low)) | (values > high + 3 * (high - low)))


def _column_report(x: pd.DataFrame, y: np.ndarray, dropped: dict[str, str]) -> pd.DataFrame:
    varying = x.loc[:, x.max() - x.min() > 1e-9]
    report = {
        "missing": x.isna().sum(),
        "outliers": x.apply(lambda values: _outliers(values.to_numpy()).sum()),
        "minimum": x.min(),
        "median": x.median(),
        "maximum": x.max(),
        "correlation_with_target": varying.corrwith(pd.Series(y)).reindex(x.columns),
        "pruned": pd.Series(dropped, dtype=object).reindex(x.columns, fill_value=""),
    }
    return pd.DataFrame(report).rename_axis("descriptor").reset_index()
