"""The figures of docs/piezo-models.md. Usage: python benchmarks/piezo.py FOLDER_OF_TABLES [PART...]"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening import screen
from deltaks.screening.piezo import domain, landau, predict
from deltaks.screening.piezo.acquisition import merit
from deltaks.screening.piezo.cliff import COLLAPSED, fit_cliff
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.release import literature
from deltaks.screening.piezo.response import KINDS, PROCESS, fit_response
from deltaks.screening.piezo.samples import Samples, concatenate, read_samples
from deltaks.screening.piezo.validation import KEPT, cross_validate, fit_shared_stages

SEEDS = range(1000, 1020)  # none was used while the models were chosen
# The descriptors that are not the paper's, and were designed with the NBT table in view.
DESIGNED = [
    "A oversize",
    "A rare earths",
    "B misfit",
    "B donors",
    "B acceptors",
    "charge excess",
    "A/B ratio",
]
VARIANTS = {  # model, with the designed descriptors, with the cliff
    "paper's descriptors, extra trees": ("extra-trees", False, False),
    "paper's descriptors, process": (PROCESS, False, False),
    "all descriptors, extra trees": ("extra-trees", True, False),
    "all descriptors, process": (PROCESS, True, False),
    "all descriptors, process and cliff": (PROCESS, True, True),
}


def held_out(folder: Path) -> None:
    nbt = literature(folder)["NBT"]
    papers, y = pd.factorize(nbt.text("source"))[0], nbt.values.d33.to_numpy()
    held = cross_validate(nbt, papers, ["d33", "td"], [PROCESS])
    for key in held.bands:
        print("one publication out", key, held.figures(*key))
    collapsed = y < COLLAPSED
    rate = np.array([collapsed[papers != k].mean() for k in papers])
    print(
        "cliff's Brier score", np.mean((held.past_cliff - collapsed) ** 2), np.mean((rate - collapsed) ** 2)
    )
    errors, few = [], []
    for k in np.unique(papers):
        rows = np.flatnonzero(papers == k)
        scored = rows[domain.refusals(nbt[rows], nbt[papers != k], "") == ""]
        errors += list(abs(held.values("d33", PROCESS) - y)[scored])
        for seed in SEEDS if len(rows) > 3 else ():
            known, rest = np.split(np.random.default_rng([seed, k]).permutation(rows), [3])
            folds = np.where(np.isin(np.arange(len(y)), rest), 0, KEPT)
            result = cross_validate(nbt, folds, ["d33"], [PROCESS])
            missed = {
                "model": abs(result.values("d33", PROCESS) - y)[rest],
                "their median": abs(np.median(y[known]) - y[rest]),
                "wrong side of the cliff": ((result.past_cliff > 0.5) != collapsed)[rest],
            }
            few.append(pd.DataFrame(missed).assign(seed=seed))
    print("rows without an unseen element", len(errors), np.mean(errors))
    table = pd.concat(few)
    print("three known", table.groupby("seed").mean().agg(["mean", "sem"]), sep="\n")
    print(table.groupby("wrong side of the cliff").model.mean())


def variant(name: str, known: Samples, new: Samples) -> np.ndarray:
    """d33 by one of the fixed variants. None has Stage I."""
    kind, designed, with_cliff = VARIANTS[name]
    x, inputs = (describe(s).drop(columns=[] if designed else DESIGNED) for s in (known, new))
    source, (d33, td) = known.text("source"), known.values[["d33", "td"]].to_numpy().T
    cliff = fit_cliff(x, source, td, d33) if with_cliff else None
    return fit_response(kind, "d33", x, d33, source, cliff).predict(inputs, new.text("source"))[0]


def _errors(samples: Samples, folds: np.ndarray) -> pd.DataFrame:
    errors = pd.DataFrame(np.nan, range(len(samples)), list(VARIANTS))
    for k in np.unique(folds):
        known, new = samples[folds != k], samples[folds == k]
        for name in VARIANTS:
            errors.loc[folds == k, name] = abs(variant(name, known, new) - new.values.d33.to_numpy())
    return errors


def selection(folder: Path) -> None:
    """One publication out, by each variant, and by the one that folds of the other publications choose."""
    nbt = literature(folder)["NBT"]
    papers = pd.factorize(nbt.text("source"))[0]
    errors = _errors(nbt, papers)
    chosen = [_errors(nbt[papers != k], papers[papers != k] % 5).mean().idxmin() for k in np.unique(papers)]
    errors["nested choice"] = [errors.at[row, chosen[k]] for row, k in enumerate(papers)]
    draws = np.random.default_rng(0).multinomial(len(chosen), np.full(len(chosen), 1 / len(chosen)), 2000)
    spread = ((draws[:, papers] @ errors.to_numpy()).T / draws[:, papers].sum(axis=1)).std(axis=1)
    print(pd.DataFrame({"mae": errors.mean(), "bootstrap over papers": spread}).round(1))
    print(pd.Series(chosen).value_counts())


def peak(folder: Path) -> None:
    nbt, x = literature(folder)["NBT"], np.arange(0, 0.125, 0.005)
    series = read_samples(pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x}))
    for name in VARIANTS:
        d33 = variant(name, nbt[nbt.sites["A Ba"].to_numpy() == 0], series)
        print(f"without any Ba row, {name}: {d33.max():.0f} at {x[d33.argmax()]:g}", d33.round())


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
    """To reach the top 5% from random first samples (at most 40), and the mean for random choice."""
    pool = pool.with_texts(source="lab")
    x, y = describe(pool), pool.values.d33.to_numpy()
    top = y >= np.quantile(y, 0.95)
    done = list(np.random.default_rng(seed).permutation(len(y))[: 2 - len(prior)])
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
        "NBT, nothing known": [(nbt, [])] * len(SEEDS),
        "BT, half of the papers known": _halves(pool),
        "BT, other papers known": [(pool, [others[others.family == "BT"]])] * len(SEEDS),
        "BT, nothing known": [(pool, [])] * len(SEEDS),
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
        "a series in x": pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x}),
    }
    for function in (screen, predict):
        function(["BaTiO3"])  # loads the models
        for name, candidates in cases.items():
            start = time.process_time()
            function(candidates)
            print(name, function.__name__, f"{time.process_time() - start:.2f} s")


def protocols(folder: Path) -> None:
    nbt = literature(folder)["NBT"]
    random = np.random.default_rng(42).permutation(len(nbt)) % 5
    for name, folds in (("random", random), ("grouped", pd.factorize(nbt.text("source"))[0] % 5)):
        held = cross_validate(nbt, folds, ["d33", "td", "permittivity"], KINDS)
        right = {}
        for label in ("boundary", "phase"):
            right[label] = (pd.Series(held.labels[label]) == nbt.text(label))[nbt.text(label) != ""]
            print(name, label, held.accuracy(label), held.confusion(label), sep="\n")
        print(name, "joint", pd.DataFrame(right).dropna().all(axis=1).mean())
        print(pd.DataFrame({key: held.figures(*key) for key in held.bands}).T[["mae", "rmse", "r2"]].round(2))


if __name__ == "__main__":
    parts = {f.__name__: f for f in (held_out, selection, peak, curie_weiss, replay, speed, protocols)}
    for part in sys.argv[2:] or parts:
        parts[part](Path(sys.argv[1]))
