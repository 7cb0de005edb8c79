"""Accuracy of the screening models on formulas held out of every stage, beside simple baselines.

Usage: python benchmarks/screening_accuracy.py DATA [SECTION ...]
"""

import sys
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening import assign, describe, estimator, screen, shipped
from deltaks.screening.energetics.model import Energetics
from deltaks.screening.energetics.network import TARGETS
from deltaks.screening.learning import intervals
from deltaks.screening.training import datasets, geometry, release, site_network
from deltaks.screening.training.datasets import CALIBRATION_FOLD, TEST_FOLD

FOLDER = Path(sys.argv[1])
DATA = datasets.load(FOLDER)
TRAINING = DATA.without_folds(TEST_FOLD, CALIBRATION_FOLD)
TRAIN = release.labelled(TRAINING, *range(10)).query("source == 'mp'")


@cache
def model() -> Energetics:
    return release.calibrated(release.uncalibrated(TRAINING), release.labelled(DATA, CALIBRATION_FOLD))


def subsets(rows: pd.DataFrame) -> dict[str, np.ndarray]:
    cubic = (rows.family == "A2BBX6") & (rows.space_group == "Fm-3m")
    masks = {"all": rows.source == "mp", "cubic A2BB'X6": cubic}
    masks["its halides with a gap"] = cubic & rows.anion.isin(["F", "Cl", "Br", "I"]) & (rows.band_gap > 0)
    masks |= {"ABX3": rows.family == "ABX3", "A2BX6": rows.family == "A2BX6"}
    return {name: mask.to_numpy() for name, mask in masks.items()}


def forest(train: pd.DataFrame, test: pd.DataFrame, target: str) -> np.ndarray:
    x, x_test = (describe(assign(rows.atoms), "site") for rows in (train, test))
    return estimator("random-forest").fit(x, train[target]).predict(x_test)


def formulas() -> None:
    rows = release.labelled(DATA, TEST_FOLD)
    prediction = model().predict(assign(rows.atoms))
    print(f"{len(TRAIN)} training formulas; {np.isnan(prediction.values[:, 0]).sum()} test rows withheld")
    print(f"the cell classifier is right on {DATA.labeller_accuracy:.1%} of non-cubic structures")
    lines = []
    for t, target in enumerate(TARGETS):
        y, width, baseline = rows[target].to_numpy(), prediction.half_width[:, t], forest(TRAIN, rows, target)
        error = np.abs(prediction.values[:, t] - y)
        for name, mask in subsets(rows).items():
            if (mask := mask & ~np.isnan(error)).any():
                line = {"target": target, "rows": name, "n": mask.sum(), "mae": error[mask].mean()}
                line |= {
                    "forest": np.abs(baseline - y)[mask].mean(),
                    "median": np.abs(TRAIN[target].median() - y)[mask].mean(),
                }
                lines.append(
                    line | {"coverage": (error <= width)[mask].mean(), "half_width": np.median(width[mask])}
                )
        if target == "e_above_hull":
            ranked = pd.DataFrame(
                {"site network": prediction.values[:, t], "forest": baseline, "high": width, "y": y}
            ).dropna()
            for name in ("site network", "forest"):
                top = ranked.sort_values([name, "high"]).y[:50]
                print(
                    f"top 50 by {name}: {(top <= 0.025).mean():.0%} within 25 meV/atom,",
                    f"{(top == 0).mean():.0%} on the hull",
                )
            print(f"any row: {(ranked.y <= 0.025).mean():.0%}, {(ranked.y == 0).mean():.0%}")
    print(pd.DataFrame(lines).round(3).to_string(index=False))
    rivals = (
        site_network.examples(DATA.entries)
        .query("fold == @TEST_FOLD")
        .dropna(subset="other_polymorph_probability")
    )
    guess, truth = (
        model().predict(assign(rivals.atoms)).other_polymorph > 0.5,
        rivals.other_polymorph_probability > 0,
    )
    print(
        f"another polymorph is lower: {(guess == truth).mean():.1%} right of {len(truth)},",
        f"always-no {1 - truth.mean():.1%}",
    )


def student() -> None:
    """The second paper's CNN on the same ABX3 rows, alone and with the double perovskites as well."""
    test = release.labelled(DATA, TEST_FOLD).query("family == 'ABX3'")
    for name, train in (("ABX3 rows", TRAIN.query("family == 'ABX3'")), ("all rows", TRAIN)):
        x, x_test = (describe(assign(rows.atoms), "magpie") for rows in (train, test))
        predicted = estimator("cnn").fit(x, train.formation_energy).predict(x_test)
        print(f"CNN trained on {name}: ABX3 MAE {np.abs(predicted - test.formation_energy).mean():.3f}")


def elements() -> None:
    """One network, without any perovskite of the element. Its binary and ternary competitors stay."""
    rows = release.labelled(DATA, *range(10)).query("source == 'mp'")
    for element in ("Rb", "Sr", "Ag", "In", "Bi", "Sn", "Ti", "Br"):
        holds = DATA.entries.atoms.map(lambda atoms, element=element: element in atoms)
        hull, ensemble = site_network.train(DATA.without(DATA.entries.key[holds]), 1, 40)
        test, train = rows[holds[rows.index]], rows[~holds[rows.index]]
        errors = np.abs(
            ensemble.predict(site_network.describe(test, hull))[0][:, :3] - test[list(TARGETS)]
        ).mean()
        baseline = np.abs(forest(train, test, "formation_energy") - test.formation_energy).mean()
        print(element, len(test), errors.round(3).to_dict(), f"forest's formation_energy {baseline:.3f}")


def structures() -> None:
    weights = geometry.train(TRAINING, model().hull, model().ensemble)
    weights = release.calibrated_geometry(DATA, model(), weights, CALIBRATION_FOLD)
    rows, values, signs = release.predict_structures(DATA, model(), weights, TEST_FOLD)
    y, formula = rows[list(TARGETS)].to_numpy(), model().predict(assign(rows.atoms)).values
    widths = np.column_stack([intervals.half_width(w, signs) for w in weights["widths"]])
    print(
        len(rows),
        "structures: MAE",
        np.abs(values - y).mean(axis=0).round(3),
        "formula alone",
        np.abs(formula - y).mean(axis=0).round(3),
    )
    print("coverage", (np.abs(values - y) <= widths).mean(axis=0).round(3))
    key, volume = (
        rows.key.to_numpy(object),
        np.array([DATA.frames[i].get_volume() / len(DATA.frames[i]) for i in rows.frame]),
    )
    pairs = (key[:, None] == key) & (y[:, 0, None] - y[:, 0] > 0.01)
    for name, guess in (("the network", values[:, 0]), ("denser is lower", volume)):
        print(f"{pairs.sum()} polymorph pairs, {name}: {(guess[:, None] > guess)[pairs].mean():.1%} in order")


def bartel() -> None:
    for name, rows in (
        ("ABX3 test rows", pd.read_csv(FOLDER / "bartel_abx3.csv").query("not is_train")),
        ("A2BB'X6", pd.read_csv(FOLDER / "bartel_a2bbx6.csv")),
    ):
        result, truth = screen(rows.formula), rows.is_perovskite.to_numpy()
        guesses = {"probability": result.perovskite_probability > 0.5, "Bartel's own": rows.tau_pred}
        for method, guess in (guesses | {"Goldschmidt": rows.t_pred, "always yes": truth | True}).items():
            right = np.asarray(guess) == truth
            balanced = (right[truth].mean() + right[~truth].mean()) / 2
            print(f"{name} ({len(rows)}), {method}: {right.mean():.1%}, balanced {balanced:.1%}")
    for name, gap in shipped.gap_models().items():
        print(name, gap.header["scores"])


if __name__ == "__main__":
    sections = {section.__name__: section for section in (formulas, student, elements, structures, bartel)}
    for name in sys.argv[2:] or sections:
        print(f"\n# {name}", flush=True)
        sections[name]()
