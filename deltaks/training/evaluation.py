"""Self-consistent Δ-KS against HSE06 labels, beside the baselines."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from ase.units import GPa

from deltaks.model.functional import DeltaModel
from deltaks.training.baselines import QUANTITIES, Baselines, quantities
from deltaks.training.labelling import result_of
from deltaks.training.labels import Label
from deltaks.training.train import Track, solve_like

METHODS = {"delta": "Δ-KS", "line": "Line through PBE", "pbe": "PBE"}
# Each quantity's name and unit for people, and that unit in ASE's.
DISPLAY = {
    "gap": ("Gap", "eV", 1.0),
    "direct_gaps": ("Gap at each k", "eV", 1.0),
    "energy": ("Energy", "meV/atom", 1e-3),
    "forces": ("Forces", "eV/Å", 1.0),
    "stress": ("Stress", "kbar", GPa / 10),
}


@dataclass(frozen=True, eq=False)
class Evaluation:
    labels: Sequence[Label]
    values: dict[str, list[dict[str, np.ndarray]]]  # for "hse06" and each of METHODS: each label's quantities
    seen: int  # how many of the labels the model was trained on

    def column(self, method: str, name: str, family: str | None = None) -> np.ndarray:
        rows = zip(self.labels, self.values[method], strict=True)
        return np.concatenate([v[name] for label, v in rows if family in (None, label.atoms.info["family"])])

    def errors(self, method: str, family: str | None = None) -> dict[str, float]:
        """Mean absolute errors, in ASE's units."""
        return {
            name: float(np.abs(self.column(method, name, family) - self.column("hse06", name, family)).mean())
            for name in QUANTITIES
        }

    @property
    def families(self) -> dict[str, int]:
        names, counts = np.unique([label.atoms.info["family"] for label in self.labels], return_counts=True)
        return dict(zip(names.tolist(), counts.tolist(), strict=True))

    def summary(self) -> dict[str, Any]:
        return {
            "labels": len(self.labels),
            "seen_in_training": self.seen,
            "mae": {method: self.errors(method) for method in METHODS},
            "by_family": {
                name: {"labels": n} | self.errors("delta", name) for name, n in self.families.items()
            },
        }


def evaluate(model: DeltaModel, labels: Sequence[Label], device: str, track: Track) -> Evaluation:
    training = model.description.training
    for label in labels:  # fails before any SCF is spent
        model.check(label.provenance.fingerprints)
    baselines = Baselines(**training["baselines"])
    solved = (
        result_of(solve_like(label, model, device), label.band_kpoints) for label in track(labels, "Testing")
    )
    values = {
        "delta": [quantities(label, result) for result, label in zip(solved, labels, strict=True)],
        "hse06": [quantities(label, label.hse06) for label in labels],
        "line": [baselines.line(label) for label in labels],
        "pbe": [baselines.pbe(label) for label in labels],
    }
    return Evaluation(labels, values, sum(label.key in training["labels"] for label in labels))
