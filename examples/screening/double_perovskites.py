"""The study of "Formation Energy Prediction and Feature Analysis of Lead-Free Double Perovskites Based on
Deep Learning": six models on 50 descriptors and one 8:2 split, then SHAP for the best.

Usage: python examples/screening/double_perovskites.py DATA/mp_a2bbx6.csv OUT [ROWS]
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening import assign, describe, estimator, explain, fit, reports
from deltaks.screening.evaluation import grouped_folds, score
from deltaks.screening.tolerance import site_factors

MODELS = ("median", "mlp", "deep-ensemble", "pinn", "transformer", "random-forest", "xgboost", "blend")
TARGET = "formation_energy_ev_per_atom"


def main(path: Path, out: Path, rows: int = 1027) -> None:
    table = pd.read_csv(path).query("space_group == 'Fm-3m' and not formula.str.contains('Pb')")
    table = table[assign(table.formula).valid].sort_values(TARGET).drop_duplicates("formula")
    table = table.sample(min(rows, len(table)), random_state=0)
    sites, y = assign(table.formula), table[TARGET].to_numpy()
    x, test = describe(sites, "site"), grouped_folds([sites.keys()], 5) == 0
    out.mkdir(parents=True, exist_ok=True)
    scores = {}
    with reports.figure(out / "models.png", (13, 7), 2, 4) as grid:
        for name, axes in zip(MODELS, grid.flat, strict=True):
            hull = {"model__e_above_hull": table.e_above_hull_ev_per_atom[~test]} if name == "pinn" else {}
            predicted = estimator(name).fit(x[~test], y[~test], **hull).predict(x[test])
            scores[name] = score(y[test], predicted)
            reports.parity(axes, y[test], predicted, "DFT formation energy (eV/atom)")
            axes.set_title(name)
    ranking = pd.DataFrame(scores).T.sort_values("mae")
    print(ranking.round(3))
    with reports.figure(out / "window.png", (12, 4), 1, 3, sharey=True) as row:
        for axes, (name, values) in zip(row, site_factors(sites).items(), strict=True):
            axes.scatter(np.minimum(values, 10), table.e_above_hull_ev_per_atom.clip(upper=0.6), s=6)
            axes.set(xlabel=name, ylabel="hull distance (eV/atom)")
    best = fit(table, TARGET, [ranking.index[0]], "site", folds=3, compare=())
    reports.write_fit(best, out / "fit")
    explanation = explain(table, model=best.model, most=60)
    reports.write_explanation(explanation, out / "shap")
    print(explanation.values.abs().mean().nlargest(8).round(3).to_string())


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]), *map(int, sys.argv[3:]))
