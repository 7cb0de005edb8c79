"""`piezo fit`: a model of a lab's own table, alone or on top of what another model knows."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.evaluation import balanced_folds
from deltaks.screening.learning.gaussian_process import MOST_ROWS
from deltaks.screening.piezo.columns import TARGETS, recognise, unused_properties
from deltaks.screening.piezo.model import Family, PiezoModel
from deltaks.screening.piezo.response import KINDS, MEDIAN, NETWORK, PROCESS
from deltaks.screening.piezo.samples import LABELS, Samples, concatenate, read_samples
from deltaks.screening.piezo.validation import (
    FEWEST_ROWS,
    KEPT,
    HeldOut,
    contenders,
    cross_validate,
    fit_shared_stages,
    hold_out_elements,
)

OWN = "own table"
_MARGIN = 0.95  # a model must cut the median's error by a twentieth, as less is within chance


@dataclass(frozen=True)
class Fit:
    model: PiezoModel
    rows: pd.DataFrame  # per input row: family, values as read, held-out predictions, why it was left out
    held_out: dict[tuple[str, str], HeldOut]  # by family and target, for the families that were fitted
    structure: dict[tuple[str, str], HeldOut]  # likewise, by family and label
    unused: dict[str, str] = field(default_factory=dict)  # by header: why a measured property was not learnt


def _scheme(samples: Samples, target: str, home: str) -> str | None:
    """What to hold out so that the test is like the use, or None if the rows are too few."""
    known = samples.known[target].to_numpy()
    sources, compositions = samples.text("source")[known], samples.composition[known]
    if (sources == home).sum() >= FEWEST_ROWS and len(set(compositions[sources == home])) > 2:
        return "own compositions"
    if known.sum() < FEWEST_ROWS or len(set(compositions)) <= 2:
        return None
    return "publications" if len(set(sources)) > 2 else "compositions"


def _folds(samples: Samples, scheme: str, targets: Sequence[str], home: str, count: int) -> np.ndarray:
    groups = samples.text("source") if scheme == "publications" else samples.composition
    tested = samples.text("source") == home if scheme == "own compositions" else np.ones(len(samples), bool)
    fold = np.full(len(samples), KEPT)
    fold[tested] = balanced_folds(groups[tested], samples.known[list(targets)][tested], count)
    return fold


def fit_family(
    samples: Samples, kinds: Sequence[str], home: str = "", folds: int = 10
) -> tuple[Family, dict[str, HeldOut]]:
    """Each target gets the best of `kinds`, or the median if none beats it. Stage I is scored too."""
    shared = fit_shared_stages(samples)
    schemes = {name: s for name in (*TARGETS, *shared.classifiers) if (s := _scheme(samples, name, home))}
    held: dict[str, HeldOut] = {}
    for scheme in set(schemes.values()):
        names = [name for name in schemes if schemes[name] == scheme]
        fold = _folds(samples, scheme, names, home, folds)
        held |= dict.fromkeys(names, cross_validate(samples, fold, [n for n in names if n in TARGETS], kinds))
    responses, networks, dopants, scores = {}, {}, {}, []
    for target in (name for name in schemes if name in TARGETS):
        scheme = schemes[target]
        figures = {kind: held[target].figures(target, kind) for kind in contenders(samples, target, kinds)}
        useful = [kind for kind in figures if kind == MEDIAN or figures[kind]["r2"] > 0]
        best = min(useful, key=lambda kind: figures[kind]["mae"] * (_MARGIN if kind == MEDIAN else 1))
        response = shared.fit(best, target, held[target].folds != KEPT if best == MEDIAN else None)
        responses[target] = replace(response, stretch=figures[best]["stretch"])
        # The other models' bands do not widen away from the data, as a new element needs them to.
        if best == PROCESS and (test := hold_out_elements(samples, target, best)):
            dopants[target] = test
        if NETWORK in kinds:
            networks[target] = response if best == NETWORK else shared.fit(NETWORK, target)
        for kind, row in figures.items():
            scores.append(
                {"target": target, "model": kind, "chosen": kind == best, "held_out": scheme, **row}
            )
    cliff = shared.cliff if {"d33", "td"} & set(responses) else None
    data = samples.with_texts(formula="", fault="")
    accuracies = {
        label: {"held_out": schemes[label], **held[label].accuracy(label)}
        for label in LABELS
        if label in held and not held[label].confusion(label).empty
    }
    return Family(data, shared.classifiers, cliff, responses, networks, scores, accuracies, dopants), held


def _without_repeats(old: Samples, new: Samples) -> Samples:
    """`old`, less the rows that `new` gives again: adding a table twice must not count it twice."""
    both = concatenate([old, new])
    row = both.keys(list(both.values)) * len(both) + pd.factorize(both.text("source"))[0]
    return old[~np.isin(row[: len(old)], row[len(old) :])]


def _unused(table: pd.DataFrame, samples: Samples, fitted: Collection[tuple[str, str]]) -> dict[str, str]:
    """Each column that looks like a target and reached no model, with the reason."""
    unused = dict.fromkeys(unused_properties(table), f"it is none of {', '.join(TARGETS)} in a known unit")
    for target, (header, _) in recognise(table, TARGETS).items():
        having = set(samples.family[samples.known[target].to_numpy()]) - {""}
        if not having:
            unused[str(header)] = "it holds no value that can be used"
        elif short := sorted(name for name in having if (name, target) not in fitted):
            unused[str(header)] = f"{' or '.join(short)} needs {FEWEST_ROWS} values of it, in 3 compositions"
    return unused


def fit(
    table: pd.DataFrame,
    base: PiezoModel | str | Path | None = None,
    alone: bool = False,
    models: Sequence[str] = (PROCESS,),
    group: str | None = None,
    folds: int = 10,
    formula_column: str | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> Fit:
    """Add the table to `base`, by default the shipped model, or with `alone` learn from nothing else."""
    kinds = KINDS if "all" in models else tuple(dict.fromkeys(name.lower() for name in models))
    if unknown := [kind for kind in kinds if kind not in KINDS]:
        raise InputError(f"no model is called '{unknown[0]}': choose from {', '.join(KINDS)}")
    if len(table) > MOST_ROWS or folds < 2:
        raise InputError(f"piezo fit takes at most {MOST_ROWS} rows, and needs at least 2 folds")
    if alone and base is not None:
        raise InputError("a model cannot be fitted alone and on top of another")
    start = PiezoModel({}) if alone else PiezoModel.load(base)
    samples = read_samples(table, formula_column, group)
    samples = samples.with_texts(source=np.where(samples.text("source") == "", OWN, samples.text("source")))
    measured = samples.known[list(TARGETS)].any(axis=1)
    labelled = samples.known[list(LABELS)].any(axis=1)
    if not measured.any():
        fault = "".join(f" ({text})" for text in samples.text("fault")[samples.text("fault") != ""][:1])
        others = "".join(
            f"; '{header}' is none of them in a known unit" for header in unused_properties(table)
        )
        raise InputError(f"the table has no values of d33, Td, Tc or permittivity{fault}{others}")
    left_out = samples.text("error").copy()
    left_out[(left_out == "") & ~(measured | labelled)] = "no measurement"
    sources = set(samples.text("source")[left_out == ""])
    home = OWN if OWN in sources else start.home
    if len(sources) == 1:
        (home,) = sources
    families, held_out = dict(start.families), {}
    structure: dict[tuple[str, str], HeldOut] = {}
    rows = pd.concat(
        [samples.texts[["formula", "source"]].assign(family=samples.family), samples.values], axis=1
    )
    for name in sorted(set(samples.family[left_out == ""])):
        used = np.flatnonzero((samples.family == name) & (left_out == ""))
        earlier = [_without_repeats(families[name].data, samples[used])] if name in families else []
        data = concatenate([samples[used], *earlier])
        progress(f"{name}, {len(data)} rows")
        family, held = fit_family(data, kinds, home, folds)
        if not family.responses:
            left_out[used] = f"the {name} family needs {FEWEST_ROWS} values of a property, in 3 compositions"
            continue
        families[name] = family
        structure |= {(name, label): held[label] for label in family.accuracies}
        for target, response in family.responses.items():
            held_out[name, target] = held[target]
            rows.loc[used, f"{target}_held_out"] = held[target].values(target, response.kind)[: len(used)]
    if not held_out:
        raise InputError(f"no row can be used: {pd.Series(left_out).mode()[0]}")
    rows = rows.assign(left_out=left_out, note=samples.text("fault"))
    return Fit(PiezoModel(families, home), rows, held_out, structure, _unused(table, samples, held_out))
