"""Every figure of docs/piezo-models.md. Usage: python benchmarks/piezo.py FOLDER_OF_TABLES"""

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

from deltaks.screening import screen
from deltaks.screening.piezo import domain, predict
from deltaks.screening.piezo.acquisition import merit
from deltaks.screening.piezo.descriptors import describe
from deltaks.screening.piezo.release import literature
from deltaks.screening.piezo.response import KINDS, PROCESS
from deltaks.screening.piezo.samples import Samples, concatenate, read_samples
from deltaks.screening.piezo.structure import cascade
from deltaks.screening.piezo.validation import KEPT, cross_validate, lay_groundwork


def held_out(nbt: Samples) -> None:
    papers, y = pd.factorize(nbt.text("source"))[0], nbt.values.d33.to_numpy()
    held = cross_validate(nbt, papers, ["d33", "td"], [PROCESS])
    for key in held.bands:
        print("one publication out", key, held.figures(*key))
    errors, few, baseline = [], [], []
    for k in np.unique(papers):
        rows = np.flatnonzero(papers == k)
        scored = rows[domain.refusals(nbt[rows], nbt[papers != k], "") == ""]
        errors += list(abs(held.values("d33", PROCESS) - y)[scored])
        for seed in range(3 * (len(rows) > 3)):
            known, rest = np.split(np.random.default_rng([seed, k]).permutation(rows), [3])
            folds = np.where(np.isin(np.arange(len(y)), rest), 0, KEPT)
            few += list(abs(cross_validate(nbt, folds, ["d33"], [PROCESS]).values("d33", PROCESS) - y)[rest])
            baseline += list(abs(np.median(y[known]) - y[rest]))
    print("rows without an unseen element", len(errors), np.mean(errors))
    print("three known", np.mean(few), "their median", np.mean(baseline))


def peak(nbt: Samples) -> None:
    x = np.arange(0, 0.125, 0.005)
    series = read_samples(pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x}))
    ground = lay_groundwork(nbt[nbt.sites["A Ba"].to_numpy() == 0])
    inputs = cascade(ground.classifiers, describe(series), series)
    d33 = ground.fit(PROCESS, "d33").predict(inputs, series.text("source"))[0]
    print("without any Ba row, the peak is at", x[d33.argmax()], d33.round())


def experiments(pool: Samples, prior: list[Samples], seed: int) -> tuple[int, float]:
    """To reach the top 5% from a random first sample (at most 40), and the mean for random choice."""
    pool = pool.with_texts(source="lab")
    x, y = describe(pool), pool.values.d33.to_numpy()
    top, done = (
        y >= np.quantile(y, 0.95),
        list(np.random.default_rng(seed).permutation(len(y))[: 2 - len(prior)]),
    )
    while not top[done].any() and len(done) < 40:
        response = lay_groundwork(concatenate([pool[done], *prior]).unlabelled()).fit(PROCESS, "d33")
        rest = np.setdiff1d(np.arange(len(y)), done)
        done.append(rest[merit(response.belief(x.iloc[rest], pool.text("source")[rest])).argmax()])
    return int(np.argmax([*top[done][:-1], True])) + 1, (len(y) + 1) / (top.sum() + 1)


def replay(nbt: Samples, folder: Path) -> None:
    pool, others = (read_samples(pd.read_csv(folder / f"{n}_d33.csv")) for n in ("batio3", "leadfree"))
    sources = nbt.text("source")
    halves = [
        np.isin(sources, np.random.default_rng(s).permutation(sorted(set(sources)))[:9]) for s in range(20)
    ]
    cases = {
        "NBT, nine papers known": [(nbt[~half], [nbt[half]]) for half in halves],
        "BT, other papers known": [(pool, [others[others.family == "BT"]])] * 20,
        "NBT, nothing known": [(nbt, [])] * 20,
        "BT, nothing known": [(pool, [])] * 20,
    }
    for name, runs in cases.items():
        print(name, np.mean([experiments(*run, seed) for seed, run in enumerate(runs)], axis=0))


def speed(n: int = 100_000) -> None:
    x = np.linspace(0.001, 0.1, n)
    plain = [f"Bi{(1 - v) / 2:.7f}Na{(1 - v) / 2:.7f}Ba{v:.7f}TiO3" for v in x]
    series = pd.DataFrame({"formula": "(1-x)BNT-xBT", "x": x})
    for name, candidates in (("plain formulas", plain), ("a series in x", series)):
        for function in (screen, predict):
            start = time.process_time()
            function(candidates)
            print(name, function.__name__, f"{time.process_time() - start:.2f} s")


def protocols(nbt: Samples) -> None:
    random = np.random.default_rng(42).permutation(len(nbt)) % 5
    for name, folds in (("random", random), ("grouped", pd.factorize(nbt.text("source"))[0] % 5)):
        held = cross_validate(nbt, folds, ["d33", "td", "permittivity"], KINDS)
        right = {}
        for label in ("boundary", "phase"):
            right[label] = (pd.Series(held.labels[label]) == nbt.text(label))[nbt.text(label) != ""]
            print(name, label, right[label].mean(), held.confusion(label), sep="\n")
        print(name, "joint", pd.DataFrame(right).dropna().all(axis=1).mean())
        print(pd.DataFrame({key: held.figures(*key) for key in held.bands}).T[["mae", "rmse", "r2"]].round(2))


if __name__ == "__main__":
    folder = Path(sys.argv[1])
    nbt = literature(folder)["NBT"]
    held_out(nbt)
    peak(nbt)
    replay(nbt, folder)
    speed()
    protocols(nbt)
