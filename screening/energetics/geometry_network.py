"""A small equivariant network that corrects a formula's predictions for one particular structure."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import torch
from e3nn import o3
from e3nn.math import soft_one_hot_linspace
from torch import Tensor, nn

from deltaks.crystals.neighbours import neighbours
from deltaks.screening.energetics.model import FLOOR, Prediction
from deltaks.screening.species import SYMBOLS, properties

if TYPE_CHECKING:
    from ase import Atoms

CUTOFF, RADIAL, CHANNELS, LMAX, MIXED = 5.0, 6, 4, 4, 6
_DEGREES = list(range(LMAX + 1))
_DENSITY = o3.Irreps([(RADIAL * CHANNELS, (l, (-1) ** l)) for l in _DEGREES])
_ELEMENTAL = ["electronegativity", "atomic radius", "first ionization energy", "row", "group", "d electrons"]


def _elemental() -> Tensor:
    table = properties()[_ELEMENTAL]
    return torch.tensor(((table - table.mean()) / table.std()).fillna(0).to_numpy(np.float32))


def densities(structures: Sequence[Atoms]) -> Tensor:
    """(atom, irreps): each atom's neighbours in spherical harmonics, for all structures end to end."""
    elemental = _elemental()
    anion = torch.sigmoid(4 * elemental[:, 0] - 4)
    channels = torch.stack([anion, 1 - anion, (1 - anion) * elemental[:, 0], elemental[:, 1] / 2], dim=1)
    blocks = []
    for atoms in structures:
        i, j, _, vectors = neighbours(atoms, CUTOFF)
        vector = torch.tensor(vectors, dtype=torch.float32)
        distance = vector.norm(dim=1)
        radial = soft_one_hot_linspace(distance, 1.4, CUTOFF - 0.6, RADIAL, basis="gaussian", cutoff=False)
        radial = radial * ((1 + torch.cos(torch.pi * distance / CUTOFF)) / distance)[:, None]
        weights = (radial[:, :, None] * channels[atoms.numbers[j], None]).flatten(1)
        harmonics = o3.spherical_harmonics(_DEGREES, vector, normalize=True, normalization="component")
        total = torch.zeros(len(atoms), RADIAL * CHANNELS, (LMAX + 1) ** 2)
        total.index_add_(0, torch.from_numpy(i), weights[:, :, None] * harmonics[:, None])
        blocks.append(torch.cat([total[:, :, l * l : (l + 1) ** 2].flatten(1) for l in _DEGREES], dim=1))
    return torch.cat(blocks)


class GeometryNetwork(nn.Module):
    """Mixes the densities equivariantly, and reads their rotational invariants atom by atom."""

    elemental: Tensor

    def __init__(self, width: int = 64) -> None:
        super().__init__()
        self.mix = o3.Linear(_DENSITY, o3.Irreps([(MIXED, (l, (-1) ** l)) for l in _DEGREES[1:]]))
        self.register_buffer("elemental", _elemental())
        self.element = nn.Embedding(len(SYMBOLS), 2 * width, _weight=torch.zeros(len(SYMBOLS), 2 * width))
        self.chemistry = nn.Linear(len(_ELEMENTAL), 2 * width)
        self.environment = nn.Linear(RADIAL * CHANNELS + LMAX * MIXED**2, width)
        self.atom = nn.Sequential(nn.SiLU(), nn.Linear(width, width), nn.SiLU())
        self.cell = nn.Sequential(nn.Linear(width + 4, 2 * width), nn.SiLU(), nn.Linear(2 * width, 6))

    def forward(self, density: Tensor, numbers: Tensor, owner: Tensor, formula: Tensor) -> Tensor:
        """`formula` holds the formula's three targets, its competing-phase energy, and 1 for a perovskite."""
        mixed = self.mix(density).split([MIXED * (2 * l + 1) for l in _DEGREES[1:]], dim=1)
        blocks = [block.view(len(density), MIXED, -1) for block in mixed]
        invariants = torch.cat([(b @ b.mT).flatten(1) / b.shape[2] for b in blocks], dim=1).asinh()
        gain, bias = (self.element.weight + self.chemistry(self.elemental))[numbers].chunk(2, dim=1)
        h = self.environment(torch.cat([density[:, : RADIAL * CHANNELS], invariants], dim=1))
        h = self.atom(h * (1 + gain) + bias)
        pooled = h.new_zeros(len(formula), h.shape[1]).index_add(0, owner, h) / owner.bincount()[:, None]
        context = torch.stack(
            [formula[:, 0] - formula[:, 3], formula[:, 1], formula[:, 2] / 4, formula[:, 3] / 4], 1
        )
        heads = self.cell(torch.cat([pooled, context], dim=1))
        # The formula speaks for the perovskite form, so other forms have heads of their own.
        change = torch.where(formula[:, 4:] > 0, heads[:, :3], heads[:, 3:])
        return formula[:, :3] + change * torch.tensor([0.2, 0.2, 1.0])


def difficulty(values: np.ndarray, formula: np.ndarray, widths: np.ndarray) -> np.ndarray:
    """(structure, sign) for the intervals: the formula's own widths, and how far the structure moved it."""
    moved = np.abs(values - formula[:, :3]) + [0.01, 0.01, 0.1]
    return np.column_stack([np.log(widths + 0.01), np.log(moved), values[:, 2] > 0.02, formula[:, 4]])


def predict(weights: dict[str, np.ndarray], structures: Sequence[Atoms], formula: np.ndarray) -> np.ndarray:
    """(structure, target), before the hull distance and the gap are cut off at zero."""
    network = GeometryNetwork()
    # e3nn's own buffers are left out of the file, so that it outlives changes to them.
    network.load_state_dict({name: torch.tensor(array) for name, array in weights.items()}, strict=False)
    results = []
    for start in range(0, len(structures), 64):
        batch = structures[start : start + 64]
        numbers = torch.tensor(np.concatenate([atoms.numbers for atoms in batch]))
        owner = torch.repeat_interleave(torch.tensor([len(atoms) for atoms in batch]))
        with torch.no_grad():
            known = torch.tensor(formula[start : start + 64], dtype=torch.float32)
            results.append(network(densities(batch), numbers, owner, known))
    return torch.cat(results).double().numpy()


def corrected(
    weights: dict[str, np.ndarray], structures: Sequence[Atoms], of_formula: Prediction,
    perovskite: np.ndarray, rows: list | slice = slice(None),
) -> tuple[np.ndarray, np.ndarray]:  # fmt: skip
    """The values of `structures`, which are these `rows` of the other two, and their signs of difficulty."""
    formula = np.column_stack([of_formula.values, of_formula.competing, perovskite])[rows]
    values = np.maximum(predict(weights, structures, formula), FLOOR)
    return values, difficulty(values, formula, of_formula.half_width[rows])
