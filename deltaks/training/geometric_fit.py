"""Fits the geometric part to the energies, forces and stresses that the electronic part leaves."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from ase.stress import voigt_6_to_full_3x3_stress
from ase.units import Bohr, GPa, Hartree
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.model.geometric import Geometric
from deltaks.results import derivatives
from deltaks.terms.delta import GeometricDelta
from deltaks.training.labels import Label

# Errors of these sizes count alike: per atom, per force component and per stress component.
ENERGY_SCALE, FORCE_SCALE, STRESS_SCALE = (
    1e-3 / Hartree,
    4e-3 * Bohr / Hartree,
    0.012 * GPa * Bohr**3 / Hartree,
)


@dataclass(frozen=True)
class Schedule:
    steps: int = 600
    shared: float = 0.3  # penalty on the square of a weight that all elements share
    own: float = 3.0  # the same for an element's deviation from it
    seed: int = 0


@dataclass(frozen=True, eq=False)
class Remainder:
    """A structure's edges, and HSE06 minus Δ-KS for it, in atomic units."""

    vectors: Tensor
    centres: Tensor
    others: Tensor
    kinds: Tensor
    volume: float
    energy: float
    forces: np.ndarray
    stress: np.ndarray

    @classmethod
    def of(cls, calculation: Calculation, label: Label) -> "Remainder":
        term = calculation.term(GeometricDelta)
        found, target = derivatives(calculation), label.hse06
        return cls(
            vectors=term.vectors(term.geometry).cpu(),
            centres=term.centres.cpu(),
            others=term.others.cpu(),
            kinds=term.kinds.cpu(),
            volume=term.geometry.volume.item(),
            energy=target.energy / Hartree - calculation.solution.energy,
            forces=(target.forces - found["forces"]) * Bohr / Hartree,
            stress=voigt_6_to_full_3x3_stress(target.stress - found["stress"]) * Bohr**3 / Hartree,
        )


class Batch:
    """Many structures as one graph. The edges' features do not change, so they are differentiated once."""

    def __init__(self, network: Geometric, remainders: Sequence[Remainder]) -> None:
        sizes = torch.tensor([len(r.kinds) for r in remainders])
        starts = sizes.cumsum(0) - sizes
        self.sizes, self.structure = sizes, torch.arange(len(sizes)).repeat_interleave(sizes)
        self.kinds, vectors = (
            torch.cat([getattr(r, name) for r in remainders]) for name in ("kinds", "vectors")
        )
        self.centres = torch.cat([r.centres + start for r, start in zip(remainders, starts, strict=True)])
        self.others = torch.cat([r.others + start for r, start in zip(remainders, starts, strict=True)])
        self.surroundings = network.surroundings(
            vectors, self.centres, self.kinds[self.others], len(self.kinds)
        ).float()
        slopes = []
        for axis in torch.eye(3, dtype=vectors.dtype):
            (radial, y), (d_radial, d_y) = torch.func.jvp(
                network.edge_features, (vectors,), (axis.expand_as(vectors),)
            )  # type: ignore[misc]
            slopes.append(
                (d_radial[:, :, None] * y[:, None] + radial[:, :, None] * d_y[:, None]).flatten(1).float()
            )
        self.slopes, self.vectors = torch.stack(slopes, 1), vectors.float()
        self.rows = self.centres * len(network.offsets) + self.kinds[self.others]
        self.volumes = torch.tensor([r.volume for r in remainders], dtype=torch.float32)
        self.energies = torch.tensor([r.energy for r in remainders], dtype=torch.float64) / sizes
        self.forces = torch.tensor(np.concatenate([r.forces for r in remainders]), dtype=torch.float32)
        self.stresses = torch.tensor(np.array([r.stress for r in remainders]), dtype=torch.float32)
        members = torch.nn.functional.one_hot(self.kinds, len(network.offsets)).double()
        self.shares = (
            members.new_zeros(len(sizes), members.shape[1]).index_add(0, self.structure, members)
            / sizes[:, None]
        )

    def errors(self, network: Geometric) -> tuple[Tensor, Tensor, Tensor]:
        """Of the energies per atom, before the offsets, and of the forces and stresses."""
        surroundings = self.surroundings.detach().requires_grad_()
        atomic = network.atomic_energies(surroundings, self.kinds)
        (pull,) = torch.autograd.grad(atomic.sum(), surroundings, create_graph=True)
        edges = (self.slopes * pull.flatten(0, 1).flatten(1).index_select(0, self.rows)[:, None]).sum(2)
        forces = (
            torch.zeros_like(self.forces).index_add(0, self.centres, edges).index_add(0, self.others, -edges)
        )
        virials = torch.zeros_like(self.stresses).index_add(
            0, self.structure[self.centres], self.vectors[:, :, None] * edges[:, None]
        )
        energies = torch.zeros_like(self.volumes).index_add(0, self.structure, atomic) / self.sizes
        return (
            energies - self.energies,
            forces - self.forces,
            virials / self.volumes[:, None, None] - self.stresses,
        )


def fit_geometric(network: Geometric, remainders: Sequence[Remainder], schedule: Schedule) -> None:
    """Trains `network` in place, from new weights."""
    network.cpu().initialise(torch.Generator().manual_seed(schedule.seed))
    batch = Batch(network, remainders)
    # Compositions seldom fix every offset (all ABX3 have one A per B); the least ones are taken.
    to_offsets = torch.linalg.pinv(batch.shares, rtol=1e-8)
    network.float().requires_grad_()
    optimiser = torch.optim.LBFGS(
        network.parameters(), max_iter=schedule.steps, history_size=50, line_search_fn="strong_wolfe"
    )

    def loss() -> Tensor:
        optimiser.zero_grad()
        energies, forces, stresses = batch.errors(network)
        energies = energies - batch.shares @ (to_offsets @ energies)
        parts = (energies / ENERGY_SCALE, forces / FORCE_SCALE, stresses / STRESS_SCALE)
        misfit = sum((2 * (1 + part.square()).sqrt()).sum() for part in parts)  # outliers count linearly
        size = sum(
            schedule.shared * w[0].square().sum() + schedule.own * w[1:].square().sum()
            for w in network.parameters()
        )
        total = torch.as_tensor(misfit + size)
        total.backward()
        return total

    optimiser.step(loss)
    offsets = -to_offsets @ batch.errors(network)[0].detach()
    network.double().requires_grad_(False)
    network.couple()
    network.offsets.copy_(offsets)
