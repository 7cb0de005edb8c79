"""What can be had without a Δ-model: PBE, and a straight line through PBE, both fitted on training labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mode
from typing import Any

import numpy as np

from deltaks.training.labels import Label, Result

QUANTITIES = "gap", "direct_gaps", "energy", "forces", "stress"


def quantities(label: Label, result: Result) -> dict[str, np.ndarray]:
    """The numbers that methods are compared on. The energy is per atom."""
    bands = result.bands[: label.mesh_points]
    direct = bands[:, label.occupied] - bands[:, label.occupied - 1]
    values: tuple[Any, ...] = (
        result.gap,
        direct,
        result.energy / len(label.atoms),
        result.forces,
        result.stress,
    )
    return {name: np.ravel(value) for name, value in zip(QUANTITIES, values, strict=True)}


def _intercepts(name: str, label: Label, count: int, elements: Sequence[str]) -> np.ndarray:
    """(value, intercept): an energy zero per element, a pressure, a gap shift, and none for forces.

    An energy with an element that has no zero gets NaN.
    """
    if name == "energy":
        shares = np.array([[np.mean(label.atoms.symbols == element) for element in elements]])
        return shares if set(label.atoms.symbols) <= set(elements) else shares * np.nan
    if name == "stress":
        return (np.arange(6) < 3)[:, None] * 1.0
    return np.ones((count, 0 if name == "forces" else 1))


@dataclass(frozen=True)
class Baselines:
    elements: list[str]
    lines: dict[str, list[float]]  # for each quantity, the slope and then the intercepts
    energy_zeros: list[float]  # without these, PBE's energies could not be compared at all
    corrections: int = 0  # the edition in the labels that gave those zeros

    @classmethod
    def fit(cls, labels: Sequence[Label], elements: Sequence[str], source: str) -> Baselines:
        """Energies come from one `source`, whose zeros they take, and its commonest corrections."""
        own = [label for label in labels if label.provenance.source.startswith(source)]
        edition = mode(label.provenance.corrections for label in own)
        own = [label for label in own if label.provenance.corrections == edition]

        def regress(name: str) -> tuple[np.ndarray, np.ndarray]:
            used = own if name == "energy" else labels
            pbe, hse06 = ([quantities(l, getattr(l, m))[name] for l in used] for m in ("pbe", "hse06"))
            rows = [
                np.column_stack([x, _intercepts(name, l, len(x), elements)])
                for l, x in zip(used, pbe, strict=True)
            ]
            known = np.isfinite(np.concatenate(hse06))
            return np.vstack(rows)[known], np.concatenate(hse06)[known]

        lines = {name: np.linalg.lstsq(*regress(name), rcond=1e-10)[0].tolist() for name in QUANTITIES}
        design, target = regress("energy")
        zeros = np.linalg.lstsq(design[:, 1:], target - design[:, 0], rcond=1e-10)[0]
        return cls(list(elements), lines, zeros.tolist(), edition)

    def pbe(self, label: Label) -> dict[str, np.ndarray]:
        values = quantities(label, label.pbe)
        return values | {
            "energy": values["energy"] + _intercepts("energy", label, 1, self.elements) @ self.energy_zeros
        }

    def line(self, label: Label) -> dict[str, np.ndarray]:
        return {
            name: np.column_stack([x, _intercepts(name, label, len(x), self.elements)]) @ self.lines[name]
            for name, x in quantities(label, label.pbe).items()
        }
