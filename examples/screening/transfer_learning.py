"""The transfer-learning study of ABX3 screening: a teacher that sees structures, its pseudo-labels, a CNN
student that sees formulas, and a screen of every neutral ABX3.

Usage: python examples/screening/transfer_learning.py DATA OUT
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening import (
    Filters,
    assign,
    describe,
    enumerate_candidates,
    estimator,
    screen,
    select,
    write_table,
)
from deltaks.screening.estimators import OWN_DESCRIPTORS, TeacherStudent
from deltaks.screening.evaluation import score
from deltaks.screening.species import ELEMENTS
from deltaks.screening.training import datasets


def main(folder: Path, out: Path) -> None:
    data = datasets.load(folder)
    rows = datasets.lowest_perovskites(data.entries).query("source == 'old_mp' and family == 'ABX3'")
    sites, y = assign(rows.atoms), rows.formation_energy.to_numpy()
    x = {name: describe(sites, name) for name in ("ong", "magpie", "fractions")}
    # The teacher sees the cell and the gap, but not the hull distance, which would leak the target.
    x["hybrid"] = describe(sites, "hybrid", [data.frames[int(i)] for i in rows.frame])
    x["hybrid"]["band gap"] = rows.band_gap.to_numpy()
    test = (rows.fold == datasets.TEST_FOLD).to_numpy()
    print(f"{(~test).sum()} training and {test.sum()} test formulas; errors in eV/atom")

    trials = [("median", "ong"), ("gbr", "ong"), ("gbr", "magpie"), ("gbr", "hybrid")]
    trials += [(name, "hybrid") for name in ("random-forest", "svr", "lasso")]
    trials += [("random-forest", "magpie"), *OWN_DESCRIPTORS.items()]
    scores = {
        (m, s): score(y[test], estimator(m).fit(x[s][~test], y[~test]).predict(x[s][test])) for m, s in trials
    }
    print(pd.DataFrame(scores).T.round(3))

    both = pd.concat([x["hybrid"], x["magpie"]], axis=1)
    pair = TeacherStudent(estimator("gbr"), estimator("cnn"), list(x["hybrid"]), list(x["magpie"]))
    order = np.random.default_rng(0).permutation(np.flatnonzero(~test))
    gains = {}
    for n in (100, 300, 1000):
        labels = np.where(np.arange(len(order)) < n, y[order], np.nan)
        alone = estimator("cnn").fit(x["magpie"].iloc[order[:n]], labels[:n]).predict(x["magpie"][test])
        taught = pair.fit(both.iloc[order], labels).predict(both[test])
        predictions = {
            "CNN alone": alone,
            "with pseudo-labels": taught,
            "teacher": pair.teacher_.predict(both[test]),
        }
        gains[f"{n} true labels"] = {name: score(y[test], p)["mae"] for name, p in predictions.items()}
    print(pd.DataFrame(gains).T.round(3))

    metals = [element.symbol for element in ELEMENTS if element.is_metal or element.is_metalloid]
    result = screen(enumerate_candidates(metals, metals, "O Cl Br I", families=["single"]))
    result = result[result.error == ""]
    result["student"] = pair.student_.predict(describe(assign(result.formula), "magpie"))
    ranked = select(result, Filters(max_tau=4.18, ranges={"student": (-np.inf, 0)}), sort="e_above_hull")
    out.mkdir(parents=True, exist_ok=True)
    write_table(ranked, out / "candidates.csv")
    print(f"{ranked.passes.sum()} of {len(ranked)} neutral candidates have τ < 4.18 and a negative energy")


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
