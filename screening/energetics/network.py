"""The site network: formation energy, hull distance and gap of an ordered AA'BB'X6 perovskite.

It starts from the energy of the competing phases, which is most of a formation energy, and learns the
rest. The two A ions, and the two B ions, enter through sums and products, so their order cannot matter.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from deltaks.screening.chemistry import ions
from deltaks.screening.energetics.hull import Hull, solve_any
from deltaks.screening.energetics.members import SLOTS
from deltaks.screening.learning.scaling import Scaling
from deltaks.screening.species import INDEX, SYMBOLS, VACANCY, properties
from deltaks.screening.tolerance import factors

TARGETS = ("formation_energy", "e_above_hull", "band_gap")
ELEMENTAL = (
    "atomic number", "electronegativity", "electron affinity", "first ionization energy",
    "second ionization energy", "third ionization energy", "van der Waals radius", "atomic radius",
    "Mendeleev number", "boiling point", "row", "group", "s electrons", "p electrons", "d electrons",
    "f electrons", "valence holes",
)  # fmt: skip
PER_SLOT = (*ELEMENTAL, "oxidation state", "ionic radius", "electrons left", "odd electron")
OVERALL = ("competing-phase energy", "tolerance factor", "octahedral factor", "1/tau", "net charge")
NAMES = (*(f"{slot} {name}" for slot in SLOTS for name in PER_SLOT), *OVERALL)
AMOUNTS = np.array([1, 1, 1, 1, 6.0])
TOKEN, WIDTH, BLOCKS, HEADS = 40, 128, 3, 9
_BATCH = 512  # rows whose activations stay in cache

_ANION_CHARGE = np.zeros(len(SYMBOLS))
_ANION_CHARGE[[INDEX[anion] for anion in ions.ANIONS]] = list(ions.ANIONS.values())


def describe(species: np.ndarray, hull: Hull) -> np.ndarray:
    """(member, `NAMES`) for species (member, slot)."""
    n = len(species)
    cations, anion = species[:, :4], _ANION_CHARGE[species[:, 4]]
    charge = np.column_stack([ions.balance(cations, np.ones((n, 4)), -6 * anion), anion])
    radius = np.hstack(
        [ions.radius(species[:, :2], charge[:, :2], 12), ions.radius(species[:, 2:], charge[:, 2:], 6)]
    )
    energy = solve_any(hull, species, AMOUNTS)[0]
    table = properties()
    group = table["group"].to_numpy()
    f_block = (table["f electrons"].between(1, 14) & (table["group"] == 3)).to_numpy()
    valence = np.where(f_block, table["valence electrons"], np.where(group > 12, group - 10, group))
    left = valence[species] - charge
    result = np.empty((n, len(NAMES)), dtype=np.float32)
    slots = np.empty((n, len(SLOTS), len(PER_SLOT)), dtype=np.float32)
    slots[:, :, : len(ELEMENTAL)] = table[list(ELEMENTAL)].to_numpy(np.float32)[species]
    for column, values in enumerate((charge, radius, left, np.abs(left - 2 * (left / 2).round()))):
        slots[:, :, len(ELEMENTAL) + column] = values
    with np.errstate(invalid="ignore"):  # a member without a B ion gets no prediction
        r_b = radius[:, 2:4].sum(axis=1) / (species[:, 2:4] != VACANCY).sum(axis=1)
    t, mu, tau = factors(radius[:, :2].mean(axis=1), r_b, radius[:, 4], charge[:, :2].mean(axis=1)).values()
    result[:, : -len(OVERALL)] = slots.reshape(n, len(SLOTS) * len(PER_SLOT))
    result[:, -len(OVERALL) :] = np.column_stack(
        [energy, t, mu, np.nan_to_num(1 / tau.clip(1)), charge @ AMOUNTS]
    )
    return result


def forward(w: Mapping[str, Any], x: Any, z: Any, silu: Callable, join: Callable) -> Any:
    """Raw heads from standardised descriptors and atomic numbers, in NumPy or in torch."""
    k = len(PER_SLOT)
    a1, a2, b1, b2, anion = (
        silu(x[:, i * k : (i + 1) * k] @ w[f"{slot[0]}.weight"] + w[f"{slot[0]}.element"][z[:, i]])
        for i, slot in enumerate(SLOTS)
    )
    a, b = a1 + a2, b1 + b2
    h = (
        join([a, b, b1 * b2, anion, a * anion, x[:, -len(OVERALL) :]], 1) @ w["input.weight"]
        + w["input.bias"]
    )
    for i in range(BLOCKS):
        h = h + silu(h @ w[f"up{i}.weight"] + w[f"up{i}.bias"]) @ w[f"down{i}.weight"]
    return h @ w["output.weight"] + w["output.bias"]


def energies(heads: Any, competing: Any, tanh: Callable) -> tuple[Any, ...]:
    """Formation energy read directly and through the hull, their blend, the hull distance, and a step.

    The direct one is smooth where the hull has kinks; the other knows the redox chemistry. The step is what
    the Materials Project adds in the systems where it mixes in r2SCAN, and head 7 is the odds of that.
    """
    direct, through_hull = heads[:, 0] - 2, competing + 0.2 * heads[:, 1]
    blend = through_hull + (direct - through_hull) * (1 + tanh(heads[:, 2] - 0.5)) / 2
    above = 0.2 * heads[:, 3] + (blend - through_hull) * (1 + tanh(heads[:, 4])) / 2
    return direct, through_hull, blend, above + 0.2 * heads[:, 1], 0.1 + 0.1 * heads[:, 8]


def atomic_numbers(descriptors: np.ndarray) -> np.ndarray:
    return descriptors[:, : -len(OVERALL) : len(PER_SLOT)].astype(int)


def _silu(x: np.ndarray) -> np.ndarray:
    x *= 0.5
    y = np.tanh(x)
    y *= x
    y += x
    return y


def _sigmoid(x: np.ndarray) -> np.ndarray:
    return (1 + np.tanh(x / 2)) / 2


@dataclass(frozen=True)
class Ensemble:
    """Arrays "mean" and "scale" of the descriptors, and each weight stacked over the networks."""

    arrays: dict[str, np.ndarray]

    @property
    def scaling(self) -> Scaling:
        return Scaling(list(NAMES), self.arrays["mean"], self.arrays["mean"], self.arrays["scale"])

    def _heads(self, descriptors: np.ndarray) -> np.ndarray:
        """(network, row, head)."""
        weights = {name: array for name, array in self.arrays.items() if "." in name}
        networks = [dict(zip(weights, arrays, strict=True)) for arrays in zip(*weights.values(), strict=True)]
        heads = np.empty((len(networks), len(descriptors), HEADS), dtype=np.float32)
        descriptors = descriptors.astype(np.float32, copy=False)
        for start in range(0, len(descriptors), _BATCH):
            batch = descriptors[start : start + _BATCH]
            x, z = self.scaling.scaled(batch), atomic_numbers(batch)
            for i, w in enumerate(networks):
                heads[i, start : start + _BATCH] = forward(w, x, z, _silu, np.concatenate)[:, :HEADS]
        return heads

    def predict(self, descriptors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and spread over the networks, each (row, output).

        The outputs are `TARGETS`, then the probabilities of another polymorph and of a step.
        """
        competing = descriptors[:, -len(OVERALL)]
        each = np.array(
            [(*energies(h, competing, np.tanh)[2:], *h.T[5:8]) for h in self._heads(descriptors)], dtype=float
        )
        energy, above, step, gap, polymorph, mixed = each.mean(axis=0)
        # The step is taken or it is not, so the likelier case errs less than the mean of the two.
        energy += step * _sigmoid(3 * mixed)
        # No hull distance of an A2BX6 compound was there to learn, so theirs follows from the definition.
        above = np.where(atomic_numbers(descriptors)[:, 2] == VACANCY, energy - competing, above)
        mean = [energy, np.maximum(above, 0), np.maximum(gap, 0), _sigmoid(polymorph), _sigmoid(mixed)]
        return np.column_stack(mean), each[:, [0, 1, 3, 4, 5]].std(axis=0).T
