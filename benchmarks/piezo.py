"""The figures of docs/benchmarks/piezo.md. Usage: python benchmarks/piezo.py FOLDER_OF_TABLES [PART...]"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening.evaluation import hashed_fold
from deltaks.screening.piezo import PiezoModel, landau, predict
from deltaks.screening.piezo.acquisition import merit
from deltaks.screening.piezo.cliff import COLLAPSED, fit_cliff
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.fitting import fit_family
from deltaks.screening.piezo.prediction import predict_samples
from deltaks.screening.piezo.release import element_sets, literature
from deltaks.screening.piezo.response import KINDS, PROCESS, fit_response
from deltaks.screening.piezo.samples import Samples, concatenate, is_best_sample, read_samples
from deltaks.screening.piezo.validation import KEPT, cross_validate, fit_shared_stages

SEEDS = range(1000, 1020)  # none was used while the models were chosen
# The descriptors that were designed with the NBT table in view.
DESIGNED = [
    "A oversize",
    "A rare earths",
    "B misfit",
    "B donors",
    "B acceptors",
    "charge excess",
    "A/B ratio",
]
VARIANTS = {  # the model, and whether it has the designed descriptors, the cliff and the law
    "standard descriptors, extra trees": ("extra-trees", False, False, False),
    "standard descriptors, process": (PROCESS, False, False, False),
    "all descriptors, process": (PROCESS, True, False, False),
    "all descriptors, process and cliff": (PROCESS, True, True, False),
    "all descriptors, process, cliff and law": (PROCESS, True, True, True),
}


def _summary(rows: pd.DataFrame) -> dict[str, float]:
    answered = rows.dropna(subset="predicted")
    return {
        "rows": len(rows),
        "answered": len(answered) / len(rows),
        "mae": (answered.predicted - answered.measured).abs().mean(),
        "median's mae": (answered["median"] - answered.measured).abs().mean(),
        "coverage": answered.measured.between(answered.low, answered.high).mean(),
        "half width": (answered.high - answered.low).mean() / 2,
    }


def niobates(folder: Path) -> None:
    """KNN with sets of elements held out of everything: model choice, intervals and the test of dopants."""
    knn = literature(folder)["KNN"]
    sets = element_sets(knn)
    folds = np.array([hashed_fold(elements) for elements in sets])
    parts = []
    for k in np.unique(folds):
        known, new = knn[folds != k], knn[folds == k]
        model = PiezoModel({"KNN": fit_family(known, [PROCESS])[0]})
        result = predict_samples(new.unlabelled().with_texts(source=""), model)
        table = ["compiled" if is_best_sample(source) else "series" for source in new.text("source")]
        for target in ("d33", "tc"):
            columns = {
                "measured": new.values[target],
                "predicted": result[target],
                "low": result[f"{target}_low"],
                "high": result[f"{target}_high"],
                "basis": result[f"{target}_basis"],
                "median": known.values[target].median(),
            }
            parts.append(pd.DataFrame(columns).assign(target=target, table=table).dropna(subset="measured"))
    rows = pd.concat(parts)
    print(len(set(sets)), "sets of elements")
    for keys in (["target", "table"], ["target", "basis"]):
        print(pd.DataFrame({key: _summary(group) for key, group in rows.groupby(keys)}).T.round(3))


def curie_table(folder: Path) -> None:
    """How far the compiled KNN table's Tc can be a measurement."""
    samples = read_samples(pd.read_csv(folder / "knn_d33_tc.csv"))
    d33, tc = samples.values.d33, samples.values.tc
    for rows, line in ((d33 < 200, 450 - d33 / 2), (d33 >= 400, 250 - (d33 - 400) / 3)):
        print((abs(tc - line)[rows] < 1).sum(), "of", rows.sum(), "rows lie on a line in d33")
    knn = literature(folder)["KNN"]
    rows = pd.DataFrame({"tc": knn.values.tc, "composition": knn.composition}).dropna().reset_index()
    pairs = rows.merge(rows, on="composition").query("index_x < index_y")
    print(len(pairs), "pairs of one composition differ by", abs(pairs.tc_x - pairs.tc_y).mean())
    random = np.random.default_rng(0).permutation(len(knn)) % 10
    print("random folds", cross_validate(knn, random, ["tc"], [PROCESS]).figures("tc", PROCESS))


def held_out(folder: Path) -> None:
    """NBT, with none and with three of a publication's samples known."""
    nbt = literature(folder)["NBT"]
    papers, y = pd.factorize(nbt.text("source"))[0], nbt.values.d33.to_numpy()
    held = cross_validate(nbt, papers, ["d33", "td"], [PROCESS])
    for key in held.bands:
        print("one publication out", key, held.figures(*key))
    collapsed = y < COLLAPSED
    rate = np.array([collapsed[papers != k].mean() for k in papers])
    brier, baseline = (np.mean((chance - collapsed) ** 2) for chance in (held.past_cliff, rate))
    print("cliff's Brier score", brier, "the others' rate", baseline)
    parts = []
    for k in np.flatnonzero(np.bincount(papers) > 3):
        for seed in SEEDS[:10]:
            rows = np.random.default_rng([seed, k]).permutation(np.flatnonzero(papers == k))
            known, rest = rows[:3], rows[3:]
            folds = np.where(np.isin(np.arange(len(y)), rest), 0, KEPT)
            result = cross_validate(nbt, folds, ["d33"], [PROCESS])
            missed = {
                "model": abs(result.values("d33", PROCESS) - y)[rest],
                "their median": abs(np.median(y[known]) - y[rest]),
                "wrong side of the cliff": ((result.past_cliff > 0.5) != collapsed)[rest],
            }
            parts.append(pd.DataFrame(missed).assign(seed=seed))
    table = pd.concat(parts)
    print("three known", table.groupby("seed").mean().agg(["mean", "sem"]), sep="\n")
    print(table.groupby("wrong side of the cliff").model.mean())


def variant(name: str, known: Samples, new: Samples) -> np.ndarray:
    """d33 by one of the fixed variants. None has Stage I."""
    kind, designed, with_cliff, with_law = VARIANTS[name]
    x, inputs = (describe(s).drop(columns=[] if designed else DESIGNED) for s in (known, new))
    source, (d33, td) = known.text("source"), known.values[["d33", "td"]].to_numpy().T
    cliff = fit_cliff(x, source, td, d33) if with_cliff else None
    response = fit_response(kind, "d33", x, d33, source, cliff, "NBT" if with_law else "")
    return response.predict(inputs, new.text("source"))[0]


def variants(folder: Path) -> None:
    """NBT with one publication out, and the course of BNT-BT, by each variant."""
    nbt, barium = literature(folder)["NBT"], np.arange(21) / 100
    series = read_samples(pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": barium}))
    papers = pd.factorize(nbt.text("source"))[0]
    count = papers.max() + 1
    weights = np.random.default_rng(0).multinomial(count, np.full(count, 1 / count), 2000)[:, papers]
    for name in VARIANTS:
        errors = np.zeros(len(nbt))
        for k in range(count):
            new = nbt[papers == k]
            errors[papers == k] = abs(variant(name, nbt[papers != k], new) - new.values.d33.to_numpy())
        bootstrap = (weights @ errors / weights.sum(axis=1)).std()
        peak = barium[variant(name, nbt, series).argmax()]
        print(f"{name}: MAE {errors.mean():.1f} ± {bootstrap:.1f}; BNT-BT peaks at {peak:.0%}")


def curie_weiss(folder: Path) -> None:
    """The shipped law on plain (Ba,Sr)TiO3 ceramics, of which it was fitted to none."""
    table = pd.read_csv(folder / "bst_permittivity.csv").query("form == 'ceramic' and permittivity > 0")
    samples = read_samples(table[["formula_as_written", "permittivity"]])
    others = samples.sites.drop(columns=["A Ba", "A Sr", "B Ti"]).to_numpy().any(axis=1)
    samples = samples[~others & (samples.family == "BT")]
    y, predicted = samples.values.permittivity, predict(list(samples.text("formula"))).permittivity
    median = literature(folder)["BT"].values.permittivity.median()
    print(len(y), "rows: law", abs(predicted - y).mean(), "median", abs(median - y).mean())


def experiments(pool: Samples, prior: list[Samples], seed: int) -> tuple[int, float]:
    """To reach the top 5% from a random first sample (at most 40), and the mean for random choice."""
    pool = pool.with_texts(source="lab")
    x, y = describe(pool), pool.values.d33.to_numpy()
    top = y >= np.quantile(y, 0.95)
    done = list(np.random.default_rng(seed).permutation(len(y))[:1])
    while not top[done].any() and len(done) < 40:
        response = fit_shared_stages(concatenate([pool[done], *prior]).unlabelled()).fit(PROCESS, "d33")
        rest = np.setdiff1d(np.arange(len(y)), done)
        done.append(rest[merit(response.distribution(x.iloc[rest], pool.text("source")[rest])).argmax()])
    return int(np.argmax([*top[done][:-1], True])) + 1, (len(y) + 1) / (top.sum() + 1)


def _halves(samples: Samples) -> list[tuple[Samples, list[Samples]]]:
    sources = samples.text("source")
    papers = sorted(set(sources))
    known = [
        np.isin(sources, np.random.default_rng(s).permutation(papers)[: len(papers) // 2]) for s in SEEDS
    ]
    return [(samples[~half], [samples[half]]) for half in known]


def replay(folder: Path) -> None:
    nbt = literature(folder)["NBT"]
    pool, others = (read_samples(pd.read_csv(folder / f"{n}_d33.csv")) for n in ("batio3", "leadfree"))
    cases = {
        "NBT, half of the papers known": _halves(nbt),
        "BT, other papers known": [(pool, [others[others.family == "BT"]])] * len(SEEDS),
    }
    for name, runs in cases.items():
        counts = pd.DataFrame([experiments(*run, seed) for seed, run in zip(SEEDS, runs, strict=True)])
        print(f"{name}: {counts[0].mean():.1f} ± {counts[0].sem():.1f}, random {counts[1].mean():.1f}")
    order = np.argsort(-landau.expected("d33", describe(pool)), kind="stable")
    print("BT, by the law alone:", (pool.values.d33 >= pool.values.d33.quantile(0.95))[order].argmax() + 1)


def speed(_: Path, n: int = 100_000) -> None:
    x = np.linspace(0.001, 0.1, n)
    cases = {
        "plain NBT formulas": [f"Bi{(1 - v) / 2:.7f}Na{(1 - v) / 2:.7f}Ba{v:.7f}TiO3" for v in x],
        "plain BT formulas": [f"Ba{1 - v:.7f}Ca{v:.7f}Ti0.9Zr0.1O3" for v in x],
        "plain KNN formulas": [f"K{(1 - v) / 2:.7f}Na{(1 - v) / 2:.7f}Li{v:.7f}NbO3" for v in x],
        "a series in x": pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x}),
    }
    predict("BaTiO3")  # loads the model
    for name, candidates in cases.items():
        start = time.process_time()
        predict(candidates)
        print(name, f"{time.process_time() - start:.2f} s")


def protocols(folder: Path) -> None:
    """Every kind of model on NBT, with random folds and with folds of whole publications."""
    nbt = literature(folder)["NBT"]
    random = np.random.default_rng(42).permutation(len(nbt)) % 5
    for name, folds in (("random", random), ("grouped", pd.factorize(nbt.text("source"))[0] % 5)):
        held = cross_validate(nbt, folds, ["d33"], KINDS)
        for label in ("boundary", "phase"):
            print(name, label, held.accuracy(label))
        print(pd.DataFrame({key: held.figures(*key) for key in held.bands}).T[["mae", "rmse", "r2"]].round(2))


if __name__ == "__main__":
    functions = niobates, curie_table, held_out, variants, curie_weiss, replay, protocols, speed
    parts = {function.__name__: function for function in functions}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
