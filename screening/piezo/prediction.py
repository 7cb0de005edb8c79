"""`piezo predict`: properties with 90% intervals, and what each number rests on."""

from collections.abc import Iterable
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.learning.domain import joined
from deltaks.screening.piezo import domain
from deltaks.screening.piezo.columns import TARGETS
from deltaks.screening.piezo.model import Family, PiezoModel
from deltaks.screening.piezo.response import MEDIAN, NETWORK
from deltaks.screening.piezo.samples import LABELS, Samples, concatenate, read_samples
from deltaks.screening.pipeline import beside
from deltaks.screening.tables.candidates import as_table

Columns = dict[str, np.ndarray]


def causes(samples: Samples, model: PiezoModel) -> np.ndarray:
    """Why a row gets no prediction at all, or ""."""
    errors, known = samples.text("error").copy(), concatenate([f.data for f in model.families.values()])
    errors = np.where(errors == "", domain.unseen(samples, known, "the model"), errors)
    for name in set(samples.family) - {""}:
        rows = np.flatnonzero((samples.family == name) & (errors == ""))
        if name in model.families:
            errors[rows] = domain.refusals(samples[rows], model.families[name].data, f"the {name} model")
        else:
            errors[rows] = f"the model knows only the families {', '.join(model.families)}"
    # A condition that cannot be read may be the very one that the row is there to test.
    return np.where(errors == "", samples.text("fault"), errors)


def _label_columns(label: str, family: Family, x: pd.DataFrame, measured: np.ndarray) -> Columns:
    """A classifier that did not beat the commonest class gives way to it."""
    classes, figures = family.classifiers[label].classes, family.accuracies.get(label)
    shares = x[[f"{label}={value}" for value in classes]].to_numpy()
    best, share = np.array(classes, dtype=object)[shares.argmax(axis=1)], shares.max(axis=1)
    basis = np.full(len(x), "model" if figures else "untested", dtype=object)
    if figures and not figures["chosen"]:
        best[:], share[:], basis[:] = figures["commonest"], figures["commonest_share"], "commonest"
    given = measured != ""
    best[given], share[given], basis[given] = measured[given], 1.0, "measured"
    if label == "boundary":
        return {"boundary_probability": np.where(best == "1", share, 1 - share), "boundary_basis": basis}
    return {f"{label}_predicted": best, f"{label}_probability": share, f"{label}_basis": basis}


def _family_columns(name: str, family: Family, samples: Samples, source: np.ndarray, bnn: bool) -> Columns:
    x, note = family.inputs(samples), domain.doubts(samples, family.data)
    columns: Columns = {"in_domain": note == ""}
    for target, response in family.responses.items():
        data = family.basis(target)
        refused = domain.refusals(samples, data, f"the {name} {target} model")
        values = dict(zip(("", "_low", "_high"), response.predict(x, source), strict=True))
        basis = np.full(len(x), "model", dtype=object)
        if response.kind == MEDIAN:
            basis[:] = "median"
            said = f"{target} is the {name} median, which no model beat"
            note = joined(note, np.where(refused == "", np.array(said, dtype=object), refused))
        else:
            same = len(data) == len(family.data)
            basis[~columns["in_domain"] if same else domain.doubts(samples, data) != ""] = "extrapolated"
            note = joined(note, refused)
            if bnn and target in family.networks:
                mean, sd = family.networks[target].sample(x)
                noise = np.full(len(x), family.score(target, NETWORK)["data_sd"])
                values |= {"_bnn": mean, "_model_sd": sd, "_data_sd": noise}
        columns |= {target + end: np.where(refused == "", value, np.nan) for end, value in values.items()}
        columns[f"{target}_basis"] = np.where(refused == "", basis, "")
    if family.cliff:
        unknown = domain.unseen(samples, domain.with_target(family.data, "d33", "td"), "") != ""
        columns["past_cliff"] = np.where(unknown, np.nan, family.cliff.past(x, source))
    for label in family.classifiers:
        columns |= _label_columns(label, family, x, samples.text(label))
    if bnn and not family.networks:
        note = joined(note, np.full(len(x), f"the {name} model was fitted without --model bnn", dtype=object))
    return columns | {"note": note}


def predict_samples(samples: Samples, model: PiezoModel, bnn: bool = False) -> pd.DataFrame:
    errors, source = causes(samples, model), model.sources(samples)
    ends = ("", "_low", "_high", "_basis", *(("_bnn", "_model_sd", "_data_sd") if bnn else ()))
    names = [*(target + end for target in TARGETS for end in ends), "past_cliff"]
    names += ["boundary_probability", "boundary_basis"]
    for label in list(LABELS)[1:]:
        if label == "phase" or any(label in family.classifiers for family in model.families.values()):
            names += [f"{label}_predicted", f"{label}_probability", f"{label}_basis"]
    columns: Columns = {"formula": samples.text("formula"), "family": samples.family}
    for name in names:
        text = name.endswith(("_basis", "_predicted"))
        columns[name] = np.full(len(samples), "", dtype=object) if text else np.full(len(samples), np.nan)
    columns |= {"in_domain": np.zeros(len(samples), bool), "note": np.full(len(samples), "", dtype=object)}
    for name, family in model.families.items():
        if len(rows := np.flatnonzero((samples.family == name) & (errors == ""))):
            for key, values in _family_columns(name, family, samples[rows], source[rows], bnn).items():
                columns[key][rows] = values
    return pd.DataFrame({k: pd.Series(v, dtype=v.dtype) for k, v in (columns | {"error": errors}).items()})


def rounded(result: pd.DataFrame) -> pd.DataFrame:
    return result.round(
        {name: 1 if name.startswith(tuple(TARGETS)) and "above" not in name else 3 for name in result}
    )


def predict(
    ceramics: pd.DataFrame | Iterable[str] | str,
    model: PiezoModel | str | Path | None = None,
    bnn: bool = False,
    formula_column: str | None = None,
    group: str | None = None,
) -> pd.DataFrame:
    """One row for each of the input's, with its own columns first. `bnn` adds the Bayesian network's."""
    table, loaded = as_table(ceramics), PiezoModel.load(model)
    if bnn and not any(family.networks for family in loaded.families.values()):
        raise InputError("this model has no Bayesian network: fit it with --model gaussian-process,bnn")
    samples = read_samples(table, formula_column, group, targets=False)
    return beside(table, rounded(predict_samples(samples, loaded, bnn)))
