"""Trains the DeePKS network on energies and on the gap at each k."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from deltaks.model.deepks import DeePKS
from deltaks.training.electronic_fit import Penalties
from deltaks.training.equations import Equations
from deltaks.training.offsets import offset_design

MIXING_ROWS, LEAST_SPREAD, RATE = 48, 0.1, 3e-3


def fit_deepks(
    network: DeePKS, labels: Sequence[Equations], penalties: Penalties, steps: int, device: str
) -> None:
    """Goes on from the network's present weights, if it has been trained."""

    def tensor(values: object) -> Tensor:
        return torch.tensor(np.asarray(values), dtype=torch.float32, device=device)

    rows = [
        np.vstack([
            e.mixing[:MIXING_ROWS] * (penalties.mixing * len(e.mixing) / MIXING_ROWS) ** 0.5,
            e.gap * penalties.gap**0.5, e.direct_gaps * penalties.direct_gaps**0.5,
        ])
        for e in labels
    ]  # fmt: skip
    rows = [np.pad(part, ((0, max(map(len, rows)) - len(part)), (0, 0))) for part in rows]
    slopes = (
        tensor(np.hstack([part[:, :-1] for part in rows]))
        .unflatten(1, (-1, network.features))
        .transpose(0, 1)
    )
    constants, sizes = tensor([part[:, -1] for part in rows]), [len(e.kinds) for e in labels]
    owner = tensor(np.repeat(np.arange(len(labels)), sizes)).long()
    invariants = tensor(np.vstack([e.invariants * len(e.kinds) for e in labels]))
    energies = np.array([e.energy for e in labels])
    design = (
        offset_design([e.kinds for e in labels], [e.source for e in labels])[0]
        * np.isfinite(energies)[:, None]
    )
    beyond_offsets = np.diag(np.isfinite(energies)) - design @ np.linalg.pinv(design, rcond=1e-8)
    base, projector = tensor(beyond_offsets @ np.nan_to_num(energies)), tensor(beyond_offsets / sizes)

    network.to(device).float()
    if not network.readout.any():
        generator = torch.Generator().manual_seed(0)
        for weights in network.layers.parameters():
            weights.copy_(0.1 * torch.randn(weights.shape, generator=generator))
        network.centre.copy_(invariants.mean(0))
        network.spread.copy_(invariants.std(0) + LEAST_SPREAD)
    optimiser = torch.optim.Adam(network.requires_grad_().parameters(), RATE, eps=1e-12)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, RATE, total_steps=max(steps, 10))
    slopes = slopes.contiguous()
    invariants.requires_grad_()
    for _ in range(steps):
        optimiser.zero_grad()
        atomic = network.atomic_energies(invariants, owner)
        (pull,) = torch.autograd.grad(atomic.sum(), invariants, create_graph=True)
        errors = constants.index_add(0, owner, (slopes * pull[:, None]).sum(2))
        energy = base + projector @ torch.zeros_like(base).index_add(0, owner, atomic)
        (errors.square().sum() + penalties.energy * energy.square().sum()).backward()
        optimiser.step()
        schedule.step()
    network.requires_grad_(False).double().cpu()
