"""Fits the geometric part to the energies, forces and stresses that the electronic part leaves."""

from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass

import numpy as np
import torch
from ase.stress import voigt_6_to_full_3x3_stress
from ase.units import Bohr, GPa, Hartree
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.model.electronic import populations
from deltaks.model.geometric import Geometric
from deltaks.results import derivatives
from deltaks.terms.delta import ElectronicDelta, GeometricDelta
from deltaks.training.labels import Label
from deltaks.training.offsets import offset_design

# Errors of these sizes count alike: per atom, per force component and per stress component.
ENERGY_SCALE, FORCE_SCALE = 3e-4 / Hartree, 6e-3 * Bohr / Hartree
STRESS_SCALE = 0.012 * GPa * Bohr**3 / Hartree


@dataclass(frozen=True)
class Schedule:
    steps: int = 600
    shared: float = 3.0  # penalty on the square of a weight that all elements share
    own: float = 10.0  # the same for an element's deviation from it
    pair: float = 1e-3  # a factor on both for the pair term, whose covalent bonds need large weights
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Remainder:
    """A structure's edges, and its label minus Δ-KS for it, in atomic units. What the label lacks is NaN."""

    vectors: np.ndarray
    centres: np.ndarray
    others: np.ndarray
    kinds: np.ndarray
    populations: np.ndarray
    volume: float
    energy: float
    forces: np.ndarray
    stress: np.ndarray
    source: str

    @classmethod
    def of(cls, calculation: Calculation, label: Label) -> Remainder:
        term, model = calculation.term(GeometricDelta), calculation.term(ElectronicDelta).model
        density = calculation.solution.fields[calculation.term(ElectronicDelta)][0]
        found, target = derivatives(calculation), label.hse06
        tensors = term.vectors(term.geometry), term.centres, term.others, term.kinds
        vectors, centres, others, kinds = (tensor.cpu().numpy() for tensor in tensors)
        return cls(
            vectors, centres, others, kinds, populations(density, model.description.projectors).cpu().numpy(),
            volume=term.geometry.volume.item(),
            energy=target.energy / Hartree - calculation.solution.energy,
            forces=(target.forces - found["forces"]) * Bohr / Hartree,
            stress=voigt_6_to_full_3x3_stress(target.stress - found["stress"]) * Bohr**3 / Hartree,
            source=label.provenance.source,
        )  # fmt: skip


def _edge_gradients(features: Tensor, vectors: Tensor) -> Tensor:
    """(edge, axis, feature), for features (edge, feature) that each depend on their own edge alone."""
    return torch.stack([torch.autograd.grad(f.sum(), vectors, retain_graph=True)[0] for f in features.T], 2)


class Batch:
    """Many structures as one graph. The edges' features do not change, so they are differentiated once."""

    def __init__(self, network: Geometric, remainders: Sequence[Remainder]) -> None:
        def joined(parts: Sequence[np.ndarray] | Sequence[list]) -> Tensor:
            values = torch.tensor(np.concatenate(parts), device=network.offsets.device)
            return values.float() if values.is_floating_point() else values

        sizes = np.array([len(r.kinds) for r in remainders])
        starts = sizes.cumsum() - sizes
        self.sizes, self.structure = joined([sizes]), joined([np.arange(len(sizes)).repeat(sizes)])
        self.kinds, self.vectors, self.forces = (
            joined([getattr(r, name) for r in remainders]) for name in ("kinds", "vectors", "forces")
        )
        self.centres = joined([r.centres + start for r, start in zip(remainders, starts, strict=True)])
        self.others = joined([r.others + start for r, start in zip(remainders, starts, strict=True)])
        self.surroundings = network.surroundings(
            self.vectors, self.centres, self.kinds[self.others], len(self.kinds)
        )
        vectors = self.vectors.clone().requires_grad_()
        radial, y = network.edge_features(vectors)
        d_radial, d_y = (_edge_gradients(part, vectors) for part in (radial, y))
        radial, y = radial.detach()[:, None, :, None], y.detach()[:, None, None]
        slopes = (d_radial[..., None] * y + radial * d_y[:, :, None]).flatten(2)
        self.slopes, self.rows = (
            slopes,
            self.centres * len(network.offsets) + self.kinds[self.others],
        )
        self.volumes, self.stresses = (
            joined([[getattr(r, n)] for r in remainders]) for n in ("volume", "stress")
        )

    def predictions(self, network: Geometric) -> tuple[Tensor, Tensor, Tensor]:
        """Energies per atom without the offsets, forces and stresses."""
        surroundings = self.surroundings.detach().requires_grad_()
        atomic = network.atomic_energies(surroundings, self.kinds)
        (pull,) = torch.autograd.grad(atomic.sum(), surroundings, create_graph=True)
        edges = torch.bmm(self.slopes, pull.flatten(0, 1).flatten(1).index_select(0, self.rows)[..., None])[
            ..., 0
        ]
        forces = (
            torch.zeros_like(self.forces).index_add(0, self.centres, edges).index_add(0, self.others, -edges)
        )
        virials = torch.zeros_like(self.stresses).index_add(
            0, self.structure[self.centres], self.vectors[:, :, None] * edges[:, None]
        )
        energies = torch.zeros_like(self.volumes).index_add(0, self.structure, atomic) / self.sizes
        return energies, forces, virials / self.volumes[:, None, None]


def force_errors(network: Geometric, remainders: Sequence[Remainder]) -> np.ndarray:
    batch = Batch(single := deepcopy(network).float(), remainders)
    return (batch.predictions(single)[1].detach() - batch.forces).numpy()


def fit_geometric(
    network: Geometric, prior: Geometric, remainders: Sequence[Remainder], free: np.ndarray, source: str,
    schedule: Schedule, device: str,
) -> None:  # fmt: skip
    """Trains the `free` elements' weights on, drawn towards `prior`'s. The energy zero is `source`'s."""
    known = np.isfinite([r.energy for r in remainders])
    offsets = prior.offsets.numpy()
    targets = np.nan_to_num([r.energy / len(r.kinds) - offsets[r.kinds].mean() for r in remainders])
    shares = np.array([np.bincount(r.kinds, minlength=len(free)) / len(r.kinds) for r in remainders])
    own, columns = offset_design([r.kinds for r in remainders], [r.source for r in remainders])
    # Compositions seldom fix every offset (all ABX3 have one A per B), and the least ones are taken. With the
    # small factor, another source counts as having the same zeros wherever nothing says otherwise.
    design = np.hstack([shares * free, 1e-3 * own * [name != source for name, _ in columns]]) * known[:, None]
    to_offsets = np.linalg.pinv(design, rcond=1e-8)
    beyond_offsets = np.diag(known) - design @ to_offsets
    projector, left = (
        torch.tensor(x, device=device).float() for x in (beyond_offsets, beyond_offsets @ targets)
    )
    centres = [w.to(device).float() for w in prior.parameters()]
    movable = torch.tensor(np.append(free.all(), free), device=device)
    batch = Batch(network.to(device).float(), remainders)
    optimiser = torch.optim.LBFGS(
        network.requires_grad_().parameters(),
        max_iter=schedule.steps,
        history_size=50,
        line_search_fn="strong_wolfe",
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        energies, forces, stresses = batch.predictions(network)
        errors = projector @ energies - left, forces - batch.forces, stresses - batch.stresses
        scales = ENERGY_SCALE, FORCE_SCALE, STRESS_SCALE
        scaled = torch.cat(
            [e.nan_to_num().flatten() / scale for e, scale in zip(errors, scales, strict=True)]
        )
        total = (2 * scaled.square() / (1 + (1 + scaled.square()).sqrt())).sum()  # outliers count linearly
        for weights, centre in zip(network.parameters(), centres, strict=True):
            change = (weights - centre).square() * (schedule.pair if weights is network.pair else 1)
            total = total + schedule.shared * change[0].sum() + schedule.own * change[1:].sum()
        total.backward()
        for weights in network.parameters():
            assert weights.grad is not None
            mask = movable[:, None] | movable if weights is network.pair else movable
            weights.grad[~mask] = 0
        return total.detach()

    optimiser.step(loss)
    changes = to_offsets @ (targets - batch.predictions(network)[0].detach().cpu().numpy())
    network.requires_grad_(False).cpu().double().couple()
    network.offsets.copy_(prior.offsets + torch.tensor(changes[: len(free)]))
