"""Self-consistent Δ-KS against labels, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from ase.units import Bohr, GPa, Hartree

from deltaks import uncertainty
from deltaks.engine.scf.filling import gap_of
from deltaks.errors import ConvergenceError, DeltaKSError
from deltaks.jobs import Runner, in_order, serial
from deltaks.model.functional import DeltaModel
from deltaks.training.baselines import QUANTITIES, Baselines, quantities
from deltaks.training.labelling import result_of
from deltaks.training.labels import OWN_SOURCE, Label
from deltaks.training.offsets import offset_design
from deltaks.training.passes import solve_like

METHODS = {"delta": "Δ-KS", "line": "Line through PBE", "pbe": "PBE"}
# Each quantity's name and unit for people, and that unit in ASE's.
DISPLAY = {
    "gap": ("Gap", "eV", 1.0),
    "direct_gaps": ("Gap at each k", "eV", 1.0),
    "energy": ("Energy", "meV/atom", 1e-3),
    "forces": ("Forces", "eV/Å", 1.0),
    "stress": ("Stress", "kbar", GPa / 10),
}
WITH_INTERVALS = "gap", "forces"
Values = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: Sequence[Label]
    values: dict[str, list[Values]]  # for "hse06" and each of METHODS: each label's quantities
    seen: int  # how many of the labels the model was trained on
    failed: dict[str, str]  # the labels that gave no result, which are in no mean
    aligned: list[str]  # sources whose energy zeros are not the model's, and were fitted on these labels

    def column(self, method: str, name: str, family: str | None = None) -> np.ndarray:
        rows = zip(self.labels, self.values[method], strict=True)
        return np.concatenate([v[name] for label, v in rows if family in (None, label.atoms.info["family"])])

    def errors(self, method: str, family: str | None = None) -> dict[str, float]:
        """Mean absolute errors in ASE's units, where some label has a value and the method has them all."""
        found = {}
        for name in QUANTITIES:
            target = self.column("hse06", name, family)
            errors = np.abs(self.column(method, name, family) - target)[np.isfinite(target)]
            if len(errors) and np.isfinite(errors).all():
                found[name] = float(errors.mean())
        return found

    def coverage(self) -> dict[str, float]:
        """The shares of gaps and force components that lie within their intervals."""
        shares = {}
        for name in (
            set(WITH_INTERVALS) & set(self.errors("delta"))
            if "gap interval" in self.values["delta"][0]
            else ()
        ):
            errors = np.abs(self.column("delta", name) - self.column("hse06", name))
            shares[name] = float(
                (errors <= self.column("delta", f"{name} interval"))[np.isfinite(errors)].mean()
            )
        return dict(sorted(shares.items()))

    @property
    def families(self) -> dict[str, int]:
        names, counts = np.unique([label.atoms.info["family"] for label in self.labels], return_counts=True)
        return dict(zip(names.tolist(), counts.tolist(), strict=True))

    def summary(self) -> dict[str, Any]:
        return {
            "labels": len(self.labels),
            "seen_in_training": self.seen,
            "failed": self.failed,
            "mae": {method: self.errors(method) for method in METHODS},
            "coverage": self.coverage(),
            "by_family": {
                name: {"labels": n} | self.errors("delta", name) for name, n in self.families.items()
            },
        }


def predict(model: DeltaModel, device: str, label: Label) -> Values:
    calculation = solve_like(label, model, device)
    result = result_of(calculation, label.band_kpoints)
    if label.provenance.imported and len(result.bands):  # another code's gap is that on its own k-points
        result = replace(result, gap=gap_of(result.bands, label.occupied))
    values = quantities(label, result)
    if uncertainty.is_calibrated(calculation):
        outside = label.provenance.imported  # our own labels share the errors of our HSE06
        values["gap interval"] = np.array([uncertainty.gap_uncertainty(calculation, outside) * Hartree])
        values["forces interval"] = (
            uncertainty.force_uncertainty(calculation, outside).repeat(3) * Hartree / Bohr
        )
    return values


def _align(values: dict[str, list[Values]], method: str, labels: Sequence[Label], which: list[int]) -> None:
    """Takes each element's zero of energy out of a method's errors on some of the labels."""
    if not which:
        return
    origins = [f"{labels[i].provenance.source} {labels[i].provenance.corrections}" for i in which]
    design = offset_design([labels[i].atoms.numbers for i in which], origins)[0]
    errors = np.array([values[method][i]["energy"] - values["hse06"][i]["energy"] for i in which])
    known = np.isfinite(errors).all(1)
    zeros = np.linalg.lstsq(design[known], errors[known], rcond=1e-8)[0]
    for i, shift in zip(which, design @ zeros, strict=True):
        values[method][i]["energy"] = values[method][i]["energy"] - shift


def compare(
    model: DeltaModel, labels: Sequence[Label], outcomes: Sequence[Values | DeltaKSError]
) -> Evaluation:
    training = model.description.training
    failed = {str(l): str(o) for l, o in zip(labels, outcomes, strict=True) if isinstance(o, DeltaKSError)}
    if len(failed) == len(labels):
        raise ConvergenceError(": ".join(next(iter(failed.items()))))
    labels, baselines = (
        [label for label in labels if str(label) not in failed],
        Baselines(**training["baselines"]),
    )
    values = {
        "delta": [dict(outcome) for outcome in outcomes if not isinstance(outcome, DeltaKSError)],
        "hse06": [quantities(label, label.hse06) for label in labels],
        "line": [baselines.line(label) for label in labels],
        "pbe": [baselines.pbe(label) for label in labels],
    }
    own = training.get("source", f"{OWN_SOURCE} 0.1")
    energies = {i: l.provenance for i, l in enumerate(labels) if np.isfinite(l.hse06.energy)}
    foreign = [i for i, origin in energies.items() if origin.source != own]
    _align(values, "delta", labels, foreign)
    for method in "line", "pbe":  # their zeros also depend on the fixed corrections
        others = [
            i for i, origin in energies.items() if i in foreign or origin.corrections != baselines.corrections
        ]
        _align(values, method, labels, others)
    sources = [labels[i].provenance.source for i in foreign]
    trained = {*training["labels"], *training.get("inherited", [])}
    return Evaluation(
        labels, values, sum(label.key in trained for label in labels), failed, sorted(set(sources))
    )


def evaluate(
    model: DeltaModel, labels: Sequence[Label], device: str = "cpu", runner: Runner = serial
) -> Evaluation:
    for label in labels:  # fails before any SCF is spent
        model.check(label.provenance.fingerprints)
    outcomes = in_order(runner, partial(predict, model, device), labels, "Testing")
    return compare(model.cpu(), labels, outcomes)
