"""`piezo predict`: properties with 90% intervals, and what each number rests on."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.piezo import domain
from deltaks.screening.piezo.columns import TARGETS
from deltaks.screening.piezo.model import Family, PiezoModel
from deltaks.screening.piezo.response import MEDIAN, NETWORK
from deltaks.screening.piezo.samples import LABELS, Samples, concatenate, read_samples
from deltaks.screening.pipeline import beside
from deltaks.screening.tables.candidates import as_table

Columns = dict[str, np.ndarray]
ESTIMATED = "learnt from a table in which many are estimates, not measurements"


@dataclass(frozen=True)
class Outcome:
    """One predicted quantity, for the rows of one family."""

    columns: Columns
    in_domain: np.ndarray
    reason: np.ndarray  # why it is empty, outside its domain or only a median; otherwise ""


def _repeated(text: str, count: int) -> np.ndarray:
    return np.array([text], dtype=object).repeat(count)


def _absent(reason: str, count: int) -> Outcome:
    return Outcome({}, np.zeros(count, bool), _repeated(reason, count))


def causes(samples: Samples, model: PiezoModel) -> np.ndarray:
    """Why a row gets no prediction at all, or ""."""
    errors = samples.text("error").copy()
    for name in set(samples.family) - {""}:
        rows = np.flatnonzero(samples.family == name)
        members = samples[rows]
        if name in model.families:
            family = model.families[name]
            refusals = np.array([family.refusals(members, target) for target in family.responses])
            errors[rows] = np.where((refusals != "").all(axis=0), refusals[0], "")
        else:
            unseen = domain.unseen(
                members, concatenate([f.data for f in model.families.values()]), "the model"
            )
            other = f"the model knows only the families {', '.join(model.families)}"
            errors[rows] = np.where(unseen == "", other, unseen)
    # A condition that cannot be read may be the very one that the row is there to test.
    return np.where(errors == "", samples.text("fault"), errors)


def _is_trusted(family: Family, label: str) -> bool:
    """Whether a label has a classifier that did not lose to the commonest class."""
    return label in family.classifiers and family.accuracies.get(label, {"chosen": True})["chosen"]


def _label(label: str, family: Family, samples: Samples, x: pd.DataFrame) -> Outcome:
    """The measured class, or a trusted classifier's, or none."""
    count, name = len(x), family.data.family[0]
    best, share, basis = _repeated("", count), np.full(count, np.nan), _repeated("", count)
    if _is_trusted(family, label):
        classes = np.array(family.classifiers[label].classes, dtype=object)
        shares = x[[f"{label}={value}" for value in classes]].to_numpy()
        best, share = classes[shares.argmax(axis=1)], shares.max(axis=1)
        reason = domain.doubts(samples, domain.with_target(family.data, label))
        basis[:] = "model" if label in family.accuracies else "untested"
        basis[reason != ""] = "extrapolated"
        unseen = domain.unseen(samples, family.data, f"the {name} model")
        new = unseen != ""
        best[new], share[new], basis[new], reason[new] = "", np.nan, "", unseen[new]
    elif label in family.classifiers:
        reason = _repeated(f"no {name} classifier beat the commonest class", count)
    else:
        reason = _repeated(f"too few {name} data", count)
    measured = samples.text(label)
    given = measured != ""
    best[given], share[given], basis[given], reason[given] = measured[given], 1.0, "measured", ""
    if label == "boundary":
        columns = {"boundary_probability": np.where(best == "1", share, 1 - share)}
    else:
        columns = {f"{label}_predicted": best, f"{label}_probability": share}
    return Outcome(columns | {f"{label}_basis": basis}, reason == "", reason)


def _target(
    target: str, family: Family, samples: Samples, x: pd.DataFrame, source: np.ndarray, bnn: bool
) -> Outcome:
    response, count = family.responses[target], len(x)
    refusal = family.refusals(samples, target)
    refused = refusal != ""
    if refused.all():
        return Outcome({}, ~refused, refusal)
    predicted = response.predict(x, source, family.widening(samples, target))
    values = dict(zip(("", "_low", "_high"), predicted, strict=True))
    if response.kind == MEDIAN:
        basis = _repeated("median", count)
        reason = _repeated(f"the {family.data.family[0]} median, which no model beat", count)
    else:
        basis, reason = _repeated("model", count), domain.doubts(samples, family.basis(target))
        basis[reason != ""] = "extrapolated"
        if bnn and target in family.networks:
            mean, sd = family.networks[target].sample(x)
            noise = np.full(count, family.score(target, NETWORK)["data_sd"])
            values |= {"_bnn": mean, "_model_sd": sd, "_data_sd": noise}
    basis[refused], reason[refused] = "", refusal[refused]
    columns = {target + end: np.where(refused, np.nan, value) for end, value in values.items()}
    return Outcome(columns | {f"{target}_basis": basis}, reason == "", reason)


def _cliff(family: Family, samples: Samples, x: pd.DataFrame, source: np.ndarray) -> Outcome:
    assert family.cliff
    data = domain.with_target(family.data, "d33", "td")
    refusal = domain.refusals(samples, data, "the NBT model", family.dopants.get("d33"))
    refused = refusal != ""
    reason = np.where(refused, refusal, domain.doubts(samples, data))
    past = np.where(refused, np.nan, family.cliff.past(x, source))
    return Outcome({"past_cliff": past}, reason == "", reason)


def _note(reasons: dict[str, np.ndarray]) -> np.ndarray:
    """Each reason once, after the columns that it concerns: "d33, tc: more Sb … ; td: too few KNN data"."""

    @cache
    def sentence(row: tuple[str, ...]) -> str:
        concerned = defaultdict(list)
        for name, reason in zip(reasons, row, strict=True):
            concerned[reason].append(name)
        return "; ".join(f"{', '.join(names)}: {reason}" for reason, names in concerned.items() if reason)

    rows = zip(*(reason.tolist() for reason in reasons.values()), strict=True)
    return np.array(list(map(sentence, rows)), dtype=object)


def _family_columns(
    family: Family, samples: Samples, source: np.ndarray, labels: list[str], bnn: bool
) -> Columns:
    name, count = family.data.family[0], len(samples)
    x = family.inputs(samples, [label for label in labels if _is_trusted(family, label)])
    outcomes = dict.fromkeys(TARGETS, _absent(f"too few {name} data", count))
    outcomes |= {target: _target(target, family, samples, x, source, bnn) for target in family.responses}
    outcomes["past_cliff"] = _absent("only NBT with d33 or Td data has it", count)
    if family.cliff:
        outcomes["past_cliff"] = _cliff(family, samples, x, source)
    outcomes |= {label: _label(label, family, samples, x) for label in labels}
    columns: Columns = {}
    for quantity, outcome in outcomes.items():
        columns |= outcome.columns | {f"{quantity}_in_domain": outcome.in_domain}
    reasons = {quantity: outcome.reason for quantity, outcome in outcomes.items()}
    if family.has_estimated_tc:
        given = ~np.isnan(columns.get("tc", np.nan))
        reasons["tc values"] = np.where(given, _repeated(ESTIMATED, count), "")
    if bnn and not family.networks:
        reasons["bnn"] = _repeated(f"the {name} model was fitted without --model bnn", count)
    # The row's own flag is that of its first modelled target, which is d33 wherever d33 has a model.
    modelled = [target for target, response in family.responses.items() if response.kind != MEDIAN]
    in_domain = outcomes[modelled[0]].in_domain if modelled else domain.doubts(samples, family.data) == ""
    return columns | {"in_domain": in_domain, "note": _note(reasons)}


def _empty_columns(labels: list[str], bnn: bool, count: int) -> Columns:
    ends = ("", "_low", "_high", "_basis", "_in_domain", *(("_bnn", "_model_sd", "_data_sd") if bnn else ()))
    names = [*(target + end for target in TARGETS for end in ends), "past_cliff", "past_cliff_in_domain"]
    for label in labels:
        names += [] if label == "boundary" else [f"{label}_predicted"]
        names += [f"{label}_probability", f"{label}_basis", f"{label}_in_domain"]
    columns = {}
    for name in [*names, "in_domain", "note"]:
        if name.endswith(("_basis", "_predicted", "note")):
            columns[name] = _repeated("", count)
        else:
            columns[name] = np.full(count, False if name.endswith("in_domain") else np.nan)
    return columns


def predict_samples(samples: Samples, model: PiezoModel, bnn: bool = False) -> pd.DataFrame:
    errors, source = causes(samples, model), model.sources(samples)
    learnt = {label for family in model.families.values() for label in family.classifiers}
    labels = [label for label in LABELS if label in ("boundary", "phase", *learnt)]
    columns: Columns = {"formula": samples.text("formula"), "family": samples.family}
    columns |= _empty_columns(labels, bnn, len(samples))
    for name, family in model.families.items():
        if len(rows := np.flatnonzero((samples.family == name) & (errors == ""))):
            for key, values in _family_columns(family, samples[rows], source[rows], labels, bnn).items():
                columns[key][rows] = values
    columns["error"] = errors
    return pd.DataFrame({name: pd.Series(values, dtype=values.dtype) for name, values in columns.items()})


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
