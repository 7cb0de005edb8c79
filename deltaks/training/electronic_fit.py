"""Fits the electronic part. At fixed orbitals it is linear in its weights, so this is a ridge regression."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from ase.units import Hartree
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.engine.eigensolver import Eigensolver
from deltaks.engine.products import fast_products
from deltaks.terms.delta import ElectronicDelta
from deltaks.training.labels import Label

MIXING_KPOINTS = np.array([[0.37, 0.45, 0.29], [0.11, 0.31, -0.17]])
MIXING_SOFTENING = 0.1  # hartree, added to each energy denominator
EDGE_WIDTH, NEAR_WIDTH = 0.3, 2.0  # eV from an edge over which a level's weight falls
DEEP_WEIGHT = 0.03
OUTLIER, REWEIGHTINGS = 4.0, 5  # a label is an outlier past this multiple of the median misfit


@dataclass(frozen=True)
class Penalties:
    """Weights in the loss, relative to that of the squared band errors."""

    gap: float = 3.0  # the fundamental gap
    direct_gaps: float = 1.0  # the gap at each k
    energy: float = 30.0  # the energy per atom
    mixing: float = 0.01  # how far the operator would move the density
    shared: float = 1e-7  # weights that all elements share
    own: float = 1e-5  # an element's deviation from them


@dataclass(frozen=True, eq=False)
class Equations:
    """One label's share of the loss. Each block is [x, 1]ᵀ G [x, 1] in the weights x of its elements."""

    elements: Tensor
    counts: Tensor  # each element's share of the atoms
    bands: Tensor
    direct_gaps: Tensor
    gap: Tensor
    mixing: Tensor
    energy: Tensor  # a single row, since an offset for each element is fitted with it


def level_weights(bands: np.ndarray, occupied: int) -> np.ndarray:
    """Most for levels at the band edges, and little for those far from the gap."""
    valence, conduction = bands[:, :occupied], bands[:, occupied:]
    depth = np.hstack([valence.max() - valence, conduction - conduction.min()])
    weights = DEEP_WEIGHT + np.exp(-depth / NEAR_WIDTH) + 10 * np.exp(-depth / EDGE_WIDTH)
    return weights / weights.sum()


@fast_products()
def equations(calculation: Calculation, label: Label) -> Equations:
    """Linearises about a solved Δ-KS calculation of the label's structure."""
    term = calculation.term(ElectronicDelta)
    system, solution, occupied = calculation.system, calculation.solution, label.occupied
    density = solution.fields[term]
    elements, own = term.kinds.unique(return_inverse=True)
    members = torch.nn.functional.one_hot(own).T.float()  # (element, atom)
    jacobian = torch.vmap(torch.func.jacrev(term.model.electronic.invariants))(density).float()
    current = term.model.electronic.weights[elements].flatten()

    def states(kpoints: np.ndarray, count: int | None) -> list[tuple[Tensor, Tensor]]:
        found = {}
        for batch, _, energies, orbitals in Eigensolver(system, kpoints).states(solution.hamiltonian, count):
            for k, levels, vectors in zip(batch.tolist(), energies, orbitals, strict=True):
                found[k] = levels[:count], term.projection.of_orbitals(kpoints[k], vectors)
        return [found[k] for k in range(len(kpoints))]

    def rows(derivatives: Tensor, errors: Tensor) -> Tensor:
        """[derivatives, constant], whose product with [x, 1] is the error at weights x."""
        return torch.cat([derivatives, (errors - derivatives @ current)[..., None]], -1)

    solved = states(calculation.crystal.to_engine(label.band_kpoints), label.hse06.bands.shape[1])
    slopes = []
    for _, projections in solved:
        parts = torch.view_as_real(projections).transpose(1, 2)  # (atom, band, projector, 2)
        by_atom = (parts @ parts.mT).flatten(2) @ jacobian.flatten(2).mT
        slopes.append(torch.einsum("ea,anf->nef", members, by_atom).flatten(1))
    target = system.geometry.tensor(label.hse06.bands / Hartree)
    bands, energy = torch.stack([energies for energies, _ in solved]), solution.energy
    if not current.any():  # this is PBE, which the label holds, so the calculation may be a rough one
        bands, energy = system.geometry.tensor(label.pbe.bands / Hartree), label.pbe.energy / Hartree
    levels = rows(torch.stack(slopes).double(), bands - target)
    weights = system.geometry.tensor(level_weights(label.hse06.bands, occupied))[..., None]
    valence, conduction = levels[:, occupied - 1], levels[:, occupied]
    invariants = term.model.electronic.invariants(density)
    error = energy - label.hse06.energy / Hartree
    residuals = {
        "bands": ((levels - (weights * levels).sum((0, 1))) * weights.sqrt()).flatten(
            0, 1
        ),  # no common shift
        "direct_gaps": (conduction - valence) / len(levels) ** 0.5,
        "gap": (conduction[target[:, occupied].argmin()] - valence[target[:, occupied - 1].argmax()])[None],
        "energy": rows((members.double() @ invariants).flatten(), current.new_tensor(error))[None] / len(own),
    }
    blocks = {name: values.T @ values for name, values in residuals.items() if name != "energy"}
    blocks["energy"] = residuals["energy"][0]
    points = MIXING_KPOINTS[: 1 if len(own) > 10 else None]
    mixing = torch.stack([_mixing(jacobian, own, occupied, *state) for state in states(points, None)]).mean(0)
    blocks["mixing"] = torch.nn.functional.pad(mixing / len(own), (0, 1, 0, 1))
    return Equations(
        elements.cpu(), members.mean(1).double().cpu(), **{k: v.cpu() for k, v in blocks.items()}
    )


def _mixing(jacobian: Tensor, own: Tensor, occupied: int, energies: Tensor, projections: Tensor) -> Tensor:
    """The Gram matrix of the operator's filled-to-empty elements, each over the root of its energy step."""
    filled, empty = projections[..., :occupied], projections[..., occupied:]
    steps = (energies[occupied:, None] - energies[:occupied] + MIXING_SOFTENING).rsqrt().float()
    gram = energies.new_zeros(())
    for bands in torch.arange(occupied).split(16):
        applied = torch.complex(*(jacobian @ part[:, None, :, bands] for part in (filled.real, filled.imag)))
        elements = torch.cat(
            [torch.einsum("apv,afpn->fvn", empty[own == e].conj(), applied[own == e]) for e in own.unique()]
        )
        elements = torch.view_as_real(elements * steps[:, bands]).flatten(1).double()
        gram = gram + elements @ elements.T
    return gram


def fit_electronic(all_equations: Sequence[Equations], elements: int, penalties: Penalties) -> Tensor:
    """The weights, (element, feature).

    Where PBE orders two bands otherwise than HSE06, a label's equations are wrong until the model has put the
    order right. Labels that fit far worse than most are therefore given less weight, and the fit is repeated.
    """
    features = (len(all_equations[0].energy) - 1) // len(all_equations[0].elements)
    each, size = torch.eye(elements, dtype=torch.float64), elements * (features + 1) + 1
    precision = (each / penalties.own + 1 / penalties.shared).inverse().contiguous()
    prior = torch.block_diag(torch.kron(precision, torch.eye(features)), 1e-10 * each)
    # The unknowns are every element's weights, an energy offset for each element, and a 1.
    places = [
        torch.cat(
            [(e.elements[:, None] * features + torch.arange(features)).flatten(), torch.tensor([size - 1])]
        )
        for e in all_equations
    ]
    energies = torch.zeros(len(places), size, dtype=torch.float64)
    for row, place, e in zip(energies, places, all_equations, strict=True):
        row[place], row[elements * features + e.elements] = e.energy, e.counts
    bands = [e.bands + penalties.gap * e.gap + penalties.direct_gaps * e.direct_gaps for e in all_equations]
    trust = torch.ones(len(places), dtype=torch.float64)
    for _ in range(REWEIGHTINGS):
        gram = penalties.energy * energies.T * trust @ energies
        for place, weight, block, e in zip(places, trust, bands, all_equations, strict=True):
            gram[place[:, None], place] += weight * block + penalties.mixing * e.mixing
        x = torch.cat([torch.linalg.solve(gram[:-1, :-1] + prior, -gram[:-1, -1]), trust.new_ones(1)])
        misfits = torch.stack(
            [x[place] @ block @ x[place] for place, block in zip(places, bands, strict=True)]
        )
        trust = (OUTLIER * misfits.median() / misfits).clamp(max=1) ** 2
    return x[: elements * features].view(elements, features)
