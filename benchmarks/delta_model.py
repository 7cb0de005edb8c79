"""The shipped Δ-model's figures: `python benchmarks/delta_model.py [PART…] [--workers N] [--data FOLDER]`.

Each part is written to results/delta_model.json as it ends. `sets` also rewrites the model's card.
"""

import argparse
import json
import runpy
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from scipy.optimize import nnls

from deltaks.calculators import DeltaKS
from deltaks.errors import ConvergenceError, DeltaKSError, InputError, NoGapError
from deltaks.io.structures import read_structure
from deltaks.jobs import Runner, in_order
from deltaks.model.functional import DeltaModel
from deltaks.model.storage import load_model, save_model
from deltaks.training.compounds import compound
from deltaks.training.evaluation import METHODS, Evaluation, compare, evaluate, predict
from deltaks.training.labels import Label, read_labels
from deltaks.training.train import Recipe, train
from deltaks.workflows import model_report
from deltaks.workflows.executor import Executor

ROOT = Path(__file__).parents[1]
PLAN, RESULTS = (
    runpy.run_path(str(ROOT / "data/labels" / "plan.py")),
    ROOT / "benchmarks/results/delta_model.json",
)


def stored(*names: str) -> list[Label]:
    return read_labels([ROOT / "data/labels" / f"{name}.db" for name in names])


def figures(evaluation: Evaluation) -> dict[str, Any]:
    """Each method's errors, with the stress split into its diagonal and the rest."""
    found = evaluation.summary()
    for method in METHODS:
        errors = np.abs(evaluation.column(method, "stress") - evaluation.column("hse06", "stress"))
        diagonal, shear = errors.reshape(-1, 2, 3).mean((0, 2))
        found["mae"][method] |= {"diagonal": diagonal, "off-diagonal": shear}
    return {name: found[name] for name in ("labels", "failed", "mae", "coverage")}


def decomposition_errors(compounds: Evaluation, products: Evaluation) -> dict[str, float]:
    """Of each compound's energy less that of the binary halides with its atoms, in eV/atom."""
    own, theirs = (
        np.array([np.bincount(l.atoms.numbers, minlength=100) / len(l.atoms) for l in e.labels])
        for e in (compounds, products)
    )
    amounts = np.array([nnls(theirs.T, row)[0] for row in own])
    assert np.allclose(amounts @ theirs, own)
    energies = {
        m: compounds.column(m, "energy") - amounts @ products.column(m, "energy") for m in (*METHODS, "hse06")
    }
    return {method: np.abs(energies[method] - energies["hse06"]).mean() for method in METHODS}


def _evaluator(
    model: DeltaModel, labels: Sequence[Label], runner: Runner
) -> Callable[[Sequence[Label]], Evaluation]:
    """For any subset of the labels, each of which is solved once."""
    found = dict(
        zip(labels, in_order(runner, partial(predict, model, "cpu"), labels, "Testing"), strict=True)
    )
    return lambda group: compare(model, group, [found[label] for label in group])


def sets(runner: Runner, _: Path) -> dict[str, Any]:
    files = {path.stem: stored(path.stem) for path in sorted((ROOT / "data/labels").glob("test*.db"))}
    model, labels = load_model(None), [label for group in files.values() for label in group]
    on = _evaluator(model, labels, runner)
    files["all"], paper = labels, files["test-eighteen"] + files["test-phases"] + files["test-mixed"]
    files |= {"paper's": paper, "paper's, but for cubic inorganic": [l for l in paper if len(l.atoms) > 5]}
    trained = {frozenset(label.atoms.symbols) for label in stored("train")}
    files["new sets of elements"] = [
        label for label in labels if frozenset(label.atoms.symbols) not in trained
    ]
    files["trained sets of elements"] = [
        label for label in labels if frozenset(label.atoms.symbols) in trained
    ]
    found = {name: figures(on(group)) for name, group in files.items()}
    model_report.write_errors(
        on(files["new sets of elements"]), card := ROOT / "deltaks/model/shipped/default"
    )
    model_report.write_card(model, on(files["new sets of elements"]), card)
    return found | {
        "decomposition": decomposition_errors(on(files["test-lead-free"]), on(files["test-products"]))
    }


def _on_seven(architecture: str, runner: Runner) -> DeltaModel:
    """Trained on the paper's seven compounds, and kept in .cache/ for the parts that follow."""
    if not (folder := ROOT / ".cache" / "split" / architecture).exists():
        seven = {compound(PLAN["named"](f"cubic {ions}", (0,))) for ions in PLAN["PAPER_TRAIN"]}
        labels = [label for label in stored("train") if compound(label.atoms) in seven]
        save_model(train(labels, Recipe(architecture=architecture), runner=runner), folder)
    return load_model(folder)


def split(architecture: str, runner: Runner, _: Path) -> dict[str, Any]:
    """The paper's unseen compounds, as two sets."""
    model = _on_seven(architecture, runner)
    sets = {"cubic": stored("test-paper"), "mixed": stored("test-mixed")}
    found = {}
    for name, labels in sets.items():
        try:
            found[name] = figures(evaluate(model, labels, runner=runner))
        except ConvergenceError as error:  # none of the set converged
            found[name] = {"labels": len(labels), "failed": str(error)}
    return found | {"trained on": len(model.description.training["labels"])}


def germanium(runner: Runner, _: Path) -> dict[str, Any]:
    """Adds Ge(II) to that model from 30 labels with Cs, Cl and I, and tests it with Br, MA or FA."""
    start = _on_seven("polynomial", runner)
    labels = [
        label
        for label in stored("train", "test-lead-free")
        if set(label.atoms.symbols) - set(start.description.elements) == {"Ge"}
        and label.atoms.info["family"] not in ("vacancy", "tetrahalide")
    ]
    seen = [label for label in labels if set(label.atoms.symbols) <= {"Cs", "Ge", "Cl", "I"}]
    model = train(seen[:30], Recipe(), runner=runner, start=start)
    return figures(evaluate(model, [label for label in labels if label not in seen], runner=runner))


def _gap(atoms: Atoms, **parameters: Any) -> float:
    return DeltaKS(**parameters).get_property("band_gap", atoms)


def _outcomes(runner: Runner, cells: dict[str, Atoms]) -> dict[str, Any]:
    kinds = {NoGapError: "no gap", InputError: "refused"}
    gaps = dict(zip(cells, in_order(runner, _gap, list(cells.values()), "SCFs"), strict=True))
    others = {
        name: f"{kinds.get(type(g), 'unconverged')}: {g}"
        for name, g in gaps.items()
        if isinstance(g, DeltaKSError)
    }
    return {"cells": len(cells), "converged": len(cells) - len(others), "others": others}


def sampled(runner: Runner, _: Path) -> dict[str, Any]:
    """Default SCFs of 200 untrained cells of the plan: every second symmetric one, then small ones."""
    trained = {label.atoms.cell[:].round(5).tobytes() for label in stored("train")}
    cells = [a for a in PLAN["symmetric_cells"]() if a.cell[:].round(5).tobytes() not in trained][::2]
    rattled = [a for a in PLAN["training"]() if a.cell[:].round(5).tobytes() not in trained and len(a) <= 5]
    return _outcomes(runner, {f"{i} {a.symbols}": a for i, a in enumerate((cells + rattled)[:200])})


def published(runner: Runner, data: Path) -> dict[str, Any]:
    """Default SCFs of the published structures, and the gap of MAPbI3 on the mesh that VASP's is for."""
    cells = {path.name: read_structure(path) for path in sorted((data / "structures").iterdir())}
    calculator = DeltaKS(kpts=(6, 6, 6))
    gaps = {
        n: calculator.get_property(n, cells["MAPbI3_cubic_effmass.vasp"])
        for n in ("band_gap", "band_gap_soc")
    }
    return _outcomes(runner, cells) | {"MAPbI3": gaps}


PARTS: dict[str, Callable[[Runner, Path], dict[str, Any]]] = {
    "sets": sets,
    "polynomial": partial(split, "polynomial"),
    "deepks": partial(split, "deepks"),
    "germanium": germanium,
    "sampled": sampled,
    "published": published,
}


def record(name: str, found: dict[str, Any]) -> None:
    before = json.loads(RESULTS.read_bytes()) if RESULTS.exists() else {}
    RESULTS.write_text(json.dumps(before | {name: found}, indent=1) + "\n", encoding="utf-8")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--workers", type=int, default=1)
    parser.add_argument("--data", type=Path, default=ROOT.parent / "shared" / "data")
    arguments = parser.parse_args()
    with Executor(arguments.workers, 1).open() as runner:
        for part in arguments.parts:
            record(part, PARTS[part](runner, arguments.data))
