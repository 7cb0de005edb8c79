"""Accuracy of the screening models on compounds and families that they never saw, beside simple baselines.

Usage: python benchmarks/screening_accuracy.py DATA [SECTION ...]
Each section goes to results/screening.json as it ends. The folders `gaps` and `response` lie beside DATA.
"""

import json
import sys
from functools import cache
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
import pandas as pd

from deltaks.io.files import write_json
from deltaks.screening import assign, describe, estimator, screen, shipped
from deltaks.screening.chemistry.connectivity import octahedral_species
from deltaks.screening.chemistry.sites import Sites, X
from deltaks.screening.electronic import halides
from deltaks.screening.energetics.model import Energetics
from deltaks.screening.energetics.network import OVERALL, TARGETS
from deltaks.screening.evaluation import grouped_folds, hashed_fold
from deltaks.screening.learning import intervals
from deltaks.screening.species import FIRST_ORGANIC, SYMBOLS
from deltaks.screening.training import calibration, datasets, geometry, measured_gaps, release, site_network

FOLDER, RESULTS = Path(sys.argv[1]), Path(__file__).with_name("results") / "screening.json"
Figures = dict[str, Any]


@cache
def twin() -> tuple[datasets.Data, datasets.Data, pd.DataFrame, Energetics]:
    """All the data, the part that the twin of the shipped networks saw, the rest, and that twin.

    The rest is in five `part`s, by family. Each is scored with intervals from the other four.
    """
    data = datasets.load(FOLDER)
    training, rows = calibration.split(data)
    model = release.uncalibrated(training)
    rows = rows[model.withheld(assign(rows.atoms)) == ""]
    return (
        data,
        training,
        rows.assign(part=rows.b_ions.map(lambda name: hashed_fold(f"part {name}", 5))),
        model,
    )


def classes(sites: Sites) -> dict[str, np.ndarray]:
    def share(anions: str) -> np.ndarray:
        return sites.mean(np.isin(sites.species, [SYMBOLS.index(x) for x in anions.split()]).astype(float), X)

    found = {"oxides": "O", "fluorides": "F", "chlorides": "Cl", "bromides and iodides": "Br I"}
    found = {name: share(anions) > 0.5 for name, anions in (found | {"chalcogenides": "S Se Te"}).items()}
    found["organic"] = (sites.species >= FIRST_ORGANIC).any(axis=1)
    repeated = (np.diff(sites.site) == 0) & (np.diff(sites.charge.round()) == 0) & (sites.amount[:, 1:] > 0)
    return {"all": sites.valid} | found | {"alloys": repeated.any(axis=1)}


def by_class(errors: pd.DataFrame, masks: dict[str, np.ndarray]) -> Figures:
    """`errors` has our `error`, its interval's `half-width`, and each baseline's error."""
    errors = errors.abs().assign(covered=errors.error.abs() <= errors["half-width"])
    found = {}
    for name, mask in masks.items():
        if len(own := errors[mask].dropna(subset="error")):
            found[name] = {
                "rows": len(own),
                **own.mean().round(4),
                "half-width": round(own["half-width"].median(), 4),
            }
    return found


def forest_inputs(rows: pd.DataFrame, model: Energetics) -> pd.DataFrame:
    """The `full` descriptors, the competing phases' energy and the database, as the networks have."""
    competing = site_network.describe(rows, model.hull)[:, -len(OVERALL)]
    return describe(assign(rows.atoms), "full").assign(
        competing=competing, oqmd=(rows.source == "oqmd").to_numpy(float)
    )


def databases() -> Figures:
    _, training, rows, model = twin()
    sites, widths = assign(rows.atoms), np.zeros((len(rows), 3))
    for own in (rows.part.to_numpy() == part for part in range(5)):
        widths[own] = calibration.calibrated(model, rows[~own]).predict(sites[own]).half_width
    values, examples, found = model.predict(sites).values, site_network.examples(training.entries), {}
    x, x_test, new = forest_inputs(examples, model), forest_inputs(rows, model), rows.new_family.to_numpy()
    cubic = ((rows.family == "A2BBX6") & (rows.space_group == "Fm-3m")).to_numpy()
    masks = {
        f"new B ions, {name}": new & mask for name, mask in (classes(sites) | {"cubic double": cubic}).items()
    }
    masks |= {"known B ions, all": ~new, "known B ions, cubic double": ~new & cubic}
    for column, target in enumerate(TARGETS):
        known, y = examples[target].notna().to_numpy(), rows[target].to_numpy()
        forest = estimator("random-forest").fit(x[known], examples[target][known]).predict(x_test)
        errors = {"error": values[:, column] - y, "half-width": widths[:, column], "forest": forest - y}
        errors["median"] = examples[target][examples.source == "mp"].median() - y
        found[target] = by_class(pd.DataFrame(errors), masks)
    return found | {"training rows": len(examples)}


def structures() -> Figures:
    data, training, held_out, model = twin()
    model, weights = (
        calibration.calibrated(model, held_out),
        geometry.train(training, model.hull, model.ensemble),
    )
    weights["widths"] = calibration.structure_widths(data, model, weights, held_out[held_out.part < 2])
    rows, values, signs = calibration.predict_structures(data, model, weights, held_out[held_out.part >= 2])
    y, formula = rows[list(TARGETS)].to_numpy(), model.predict(assign(rows.atoms)).values
    found: Figures = {}
    for column, target in enumerate(TARGETS):
        errors = {"error": (values - y)[:, column], "formula alone": (formula - y)[:, column]}
        errors["half-width"] = intervals.half_width(weights["widths"][column], signs)
        found[target] = by_class(pd.DataFrame(errors), {"all": np.ones(len(y), bool)})
    key, volume = (
        rows.key.to_numpy(object),
        np.array([data.frames[i].get_volume() / len(data.frames[i]) for i in rows.frame]),
    )
    pairs = (key[:, None] == key) & (y[:, 0, None] - y[:, 0] > 0.01)
    in_order = {
        name: (g[:, None] > g)[pairs].mean() for name, g in (("network", values[:, 0]), ("denser", volume))
    }
    return found | {"polymorph pairs": {"pairs": pairs.sum(), **in_order}}


def mixtures() -> Figures:
    """The shipped model on compounds that need spectators, beside the plain mean of their charged members."""
    data, model = datasets.load(FOLDER), shipped.energetics()
    oxides = [
        a
        for a in ase.io.read(FOLDER.with_name("response") / "oxides_dfpt.extxyz.gz", ":")
        if len(set(a.numbers)) > 3
    ]
    oxides = [atoms for atoms in oxides if octahedral_species(atoms, {"O"})]
    sites, gaps = (
        assign([atoms.symbols.formula.count() for atoms in oxides]),
        np.array([a.info["gap"] for a in oxides]),
    )
    rows, found = calibration.complex_perovskites(model, data), {}
    for column, own, y in (2, sites, gaps), (0, assign(rows.atoms), rows.formation_energy.to_numpy()):
        ours, plain = model.predict(own), model.predict(own, spectators=False)
        errors = {"error": ours.values[:, column] - y, "half-width": ours.half_width[:, column]}
        errors["without spectators"] = plain.values[:, column] - y
        found[TARGETS[column]] = by_class(pd.DataFrame(errors), {"all": ours.with_spectators})
    return found


def computed_halides() -> Figures:
    """The whole fit, intervals included, is made again without each fold."""
    table, found = halides.computed(), {}
    for name in halides.COLUMNS:
        y = table[name].dropna()
        sites = assign(y.index)
        x = describe(sites, "halide")[["screened e_above_hull" if "energy" in name else "screened band_gap"]]
        x = x.fillna(x.median())
        for held_out, labels in ("new B ions", sites.families()), ("known B ions", sites.keys()):
            folds, errors = (
                grouped_folds([labels], 5),
                pd.DataFrame(np.nan, range(len(y)), ["error", "half-width", "line", "median"]),
            )
            for held in (folds == fold for fold in range(5)):
                own = halides.regressor(y[~held], refit=True).checked_estimate(sites[held])
                line = np.polyval(np.polyfit(x[~held].iloc[:, 0], y[~held], 1), x[held].iloc[:, 0])
                truth = y[held].to_numpy()
                errors[held] = np.column_stack(
                    [own.value - truth, own.high - own.value, line - truth, y[~held].median() - truth]
                )
            found[f"{name}, {held_out}"] = by_class(errors, classes(sites))
    return found


def measured() -> Figures:
    """With at most eight compositions of a family. Each fold's interval is sized on the other folds."""
    table, found = measured_gaps.reports(FOLDER, FOLDER.with_name("gaps")), {}
    lines = None, measured_gaps.semilocal_line(FOLDER.with_name("gaps"), table.index.to_numpy())
    parts, starts = [], measured_gaps.starts(table)
    for (rows, x), line in zip(starts, lines, strict=True):
        held = measured_gaps.held_out(rows, x, line, by_family=True)
        held = measured_gaps.balanced(held.assign(computed=pd.Series(x.iloc[:, 0].to_numpy(), rows.index)))
        factors = {fold: measured_gaps.factor(held[held.fold != fold]) for fold in set(held.fold)}
        medians = {fold: held.gap[held.fold != fold].median() for fold in factors}
        held = held.assign(width=held.sd * held.fold.map(factors), median=held.fold.map(medians))
        parts.append(held[~held.index.isin(starts[0][0].index)] if parts else held)
    rows = pd.concat(parts)
    errors = {
        name: rows[column] - rows.gap
        for name, column in (("error", "predicted"), ("computed gap", "computed"), ("median", "median"))
    }
    errors = pd.DataFrame(errors | {"half-width": rows.width})
    found = by_class(errors, classes(assign(rows.formula)))
    missed = rows[(errors.error.abs() > rows.width) & (rows.independent >= measured_gaps.ENOUGH)]
    return found | {
        "families": rows.family.nunique(),
        "missed, with several reports": missed.formula.tolist(),
    }


def bartel() -> Figures:
    found = {}
    tables = (
        pd.read_csv(FOLDER / "bartel_abx3.csv").query("not is_train"),
        pd.read_csv(FOLDER / "bartel_a2bbx6.csv"),
    )
    for name, rows in zip(("ABX3 test rows", "A2BB'X6"), tables, strict=True):
        truth = rows.is_perovskite.to_numpy()
        guesses = {
            "probability": screen(rows.formula).perovskite_probability > 0.5,
            "Bartel's own": rows.tau_pred,
        }
        guesses |= {"Goldschmidt": rows.t_pred, "always yes": truth | True}
        found[name] = {"rows": len(rows)} | {
            method: np.mean(guess == truth) for method, guess in guesses.items()
        }
    return found


SECTIONS = {
    own.__name__: own for own in (databases, structures, mixtures, computed_halides, measured, bartel)
}

if __name__ == "__main__":
    for section in sys.argv[2:] or SECTIONS:
        figures = SECTIONS[section]()
        results = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
        write_json(RESULTS, results | {section: figures}, indent=1)
