"""What one label asks of the electronic part, at fixed orbitals."""

from dataclasses import dataclass, replace

import numpy as np
import torch
from ase.units import Hartree
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.model.electronic import Polynomial
from deltaks.terms.delta import ElectronicDelta
from deltaks.training.labels import Label
from deltaks.uncertainty import level_slopes, projected_states

MIXING_KPOINT, MIXING_ROWS = np.array([[0.37, 0.45, 0.29]]), 160
EMPTY_SOFTENING, FILLED_SOFTENING = 0.15, 0.5  # hartree, in the two factors of an energy denominator
EDGE_WIDTH, NEAR_WIDTH = 0.3, 2.0  # eV from an edge over which a level's weight falls
DEEP_WEIGHT = 0.03
MOST_LEVELS = 240  # of a label; beyond that, light ones are drawn by lot and count for the rest


@dataclass(frozen=True, eq=False)
class Equations:
    """Each row's product with [x, 1] is an error in hartree.

    x holds ∂E/∂invariant for each group of atoms. A group is an element, or one atom for DeePKS.
    """

    kinds: np.ndarray  # each group's element
    shares: np.ndarray  # and its share of the atoms
    bands: np.ndarray
    direct_gaps: np.ndarray
    gap: np.ndarray  # one row, or none
    mixing: np.ndarray  # random elements between filled and empty states
    invariants: np.ndarray  # (group, feature), summed over its atoms
    atoms: tuple[np.ndarray, np.ndarray]  # each atom's element, and its invariants
    energy: float  # per atom, without the electronic part; NaN if the label has none
    source: str

    def at(self, rows: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """Errors for the weights (element, feature)."""
        return rows @ np.append(weights[self.kinds], 1)


def level_weights(bands: np.ndarray, occupied: int) -> np.ndarray:
    """Most for levels at the band edges, little for those far from the gap, and none for the unknown."""
    valence, conduction = bands[:, :occupied], bands[:, occupied:]
    depth = np.hstack([np.nanmax(valence) - valence, conduction - np.nanmin(conduction)])
    weights = np.nan_to_num(DEEP_WEIGHT + np.exp(-depth / NEAR_WIDTH) + 10 * np.exp(-depth / EDGE_WIDTH))
    chance = (weights * MOST_LEVELS / weights.sum()).clip(1e-9, 1)
    chance[:, occupied - 1 : occupied + 1] = 1
    weights *= (np.random.default_rng(0).uniform(size=chance.shape) < chance) / chance
    return weights / weights.sum()


def _mixing_states(calculation: Calculation) -> tuple[Tensor, Tensor]:
    """Random sums of empty and of filled states, weighted by how easily an operator would mix them."""
    energies, states = projected_states(calculation, MIXING_KPOINT, None)
    occupied, rng = calculation.crystal.occupied, np.random.default_rng(0)
    levels = energies[0].cpu().numpy() - energies[0, occupied - 1].item()
    sizes = np.append(1 - levels[:occupied] / FILLED_SOFTENING, levels[occupied:] + EMPTY_SOFTENING) ** -0.5
    amounts = sizes[:, None] * np.exp(2j * np.pi * rng.uniform(size=(len(sizes), MIXING_ROWS)))
    mixed = calculation.system.geometry.tensor(amounts.astype(np.complex64))
    return states[:, :, 0, occupied:] @ mixed[occupied:], states[:, :, 0, :occupied] @ mixed[:occupied]


def equations(calculation: Calculation, label: Label) -> Equations:
    """Linearises about a solved Δ-KS calculation of the label's structure."""
    term, solution, top = calculation.term(ElectronicDelta), calculation.solution, label.occupied - 1
    electronic, kinds = term.model.electronic, term.kinds.cpu().numpy()
    names = kinds if isinstance(electronic, Polynomial) else np.arange(len(kinds))
    _, first, own = np.unique(names, return_index=True, return_inverse=True)
    members = calculation.system.geometry.tensor(np.eye(len(first))[own].T)
    invariants = electronic.invariants(solution.fields[term][0]).requires_grad_()
    with torch.enable_grad():
        delta = electronic.atomic_energies(invariants, term.kinds).sum()
        current = torch.autograd.grad(delta, invariants)[0].cpu().numpy()[first].ravel()
    is_pbe = not current.any()  # the label holds PBE, so the calculation may then be a rough one

    def slopes(left: Tensor, right: Tensor) -> np.ndarray:
        summed = torch.tensordot(members.float(), level_slopes(calculation, left, right), 1)
        return summed.transpose(0, 1).flatten(1).cpu().numpy()

    mixing = slopes(*_mixing_states(calculation)) * np.float32(2 / MIXING_ROWS / len(kinds)) ** 0.5
    base = label.pbe.energy / Hartree if is_pbe else solution.energy - delta.item()
    nothing, target = np.zeros((0, len(current) + 1), np.float32), label.hse06.bands / Hartree
    found = Equations(
        kinds[first], np.bincount(own) / len(own), bands=nothing, direct_gaps=nothing, gap=nothing,
        mixing=np.pad(mixing, ((0, 0), (0, 1))),
        invariants=(members @ invariants.detach()).cpu().numpy() / len(own),
        atoms=(kinds, invariants.detach().cpu().numpy()),
        energy=(base - label.hse06.energy / Hartree) / len(own),
        source=label.provenance.source,
    )  # fmt: skip
    if not label.has_edges.any():
        return found

    energies, states = projected_states(calculation, label.band_kpoints, target.shape[1])
    weights = level_weights(label.hse06.bands, label.occupied)
    used = np.flatnonzero(weights)
    states = states.flatten(2).index_select(2, calculation.system.geometry.tensor(used))
    errors = ((label.pbe.bands / Hartree if is_pbe else energies.cpu().numpy()) - target).ravel()[used]
    rows = slopes(states, states)
    rows = np.column_stack([rows, errors - rows @ current]).astype(np.float32)
    row_of = np.searchsorted(used, np.arange(weights.size)).reshape(weights.shape)
    both = label.has_edges
    valence, conduction, edges = rows[row_of[both, top]], rows[row_of[both, top + 1]], target[both]
    weights = weights.ravel()[used].astype(np.float32)
    return replace(
        found,
        bands=(rows - weights @ rows) * np.sqrt(weights)[:, None],  # a common shift is no error
        direct_gaps=(conduction - valence) / np.float32(both.sum()) ** 0.5,
        gap=(conduction[edges[:, top + 1].argmin()] - valence[edges[:, top].argmax()])[None],
    )
