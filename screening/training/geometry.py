"""Training of the geometry network on relaxed structures, perovskites or not."""

import numpy as np
import pandas as pd
import torch

from deltaks.screening.energetics.geometry_network import GeometryNetwork, densities
from deltaks.screening.energetics.hull import Hull
from deltaks.screening.energetics.network import OVERALL, TARGETS, Ensemble
from deltaks.screening.training.datasets import Data
from deltaks.screening.training.site_network import describe


def with_structures(data: Data) -> pd.DataFrame:
    """Each structure once, with its current labels where it has them."""
    rows = data.entries.dropna(subset="frame").sort_values("source", kind="stable").drop_duplicates("frame")
    return rows.assign(frame=rows.frame.astype(int))


def from_formula(rows: pd.DataFrame, hull: Hull, ensemble: Ensemble) -> np.ndarray:
    descriptors = describe(rows, hull)
    targets = ensemble.predict(descriptors)[0][:, :3]
    return np.column_stack([targets, descriptors[:, -len(OVERALL)], rows.perovskite.to_numpy(bool)])


def train(data: Data, hull: Hull, ensemble: Ensemble, epochs: int = 80) -> dict[str, np.ndarray]:
    rows = with_structures(data).sort_values("key")
    # A formula whose only structure is the cubic one has nothing to add to its formula's prediction.
    plain = ~rows.key.duplicated(keep=False) & rows.space_group.isin(["Fm-3m", "Pm-3m"])
    rows = rows[~plain | (np.arange(len(rows)) % 4 == 0)]
    structures = [data.frames[i] for i in rows.frame]
    density, numbers = densities(structures), torch.tensor(np.concatenate([a.numbers for a in structures]))
    size = torch.tensor([len(atoms) for atoms in structures])
    atoms_of = torch.arange(len(numbers)).split(size.tolist())
    formula = torch.tensor(from_formula(rows, hull, ensemble), dtype=torch.float32)
    y = torch.tensor(rows[list(TARGETS)].to_numpy(np.float32))
    group = torch.tensor(pd.factorize(rows.key)[0])
    torch.manual_seed(0)
    network = GeometryNetwork()
    batches = max(1, len(rows) // 64)
    optimiser = torch.optim.AdamW(network.parameters(), weight_decay=0.02, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, 0.008, total_steps=epochs * batches, pct_start=0.1
    )
    for _ in range(epochs):
        # Polymorphs stay together, since their differences are what a ranking needs.
        order = torch.randperm(len(rows))[group].argsort()
        for batch in order.tensor_split(batches):
            atoms = torch.cat([atoms_of[i] for i in batch.tolist()])
            predicted = network(
                density[atoms], numbers[atoms], torch.repeat_interleave(size[batch]), formula[batch]
            )
            error = torch.where(y[batch] == 0, predicted.relu(), predicted - y[batch])
            same = (group[batch, None] == group[batch]).float()
            within = error[:, 0] - same @ error[:, 0] / same.sum(dim=1)
            (error.abs() @ torch.tensor([1, 0.5, 0.3]) + 2 * within.abs()).mean().backward()
            optimiser.step()
            optimiser.zero_grad()
            schedule.step()
    kept = {name: t.detach() for name, t in network.named_parameters()} | {"elemental": network.elemental}
    return {name: t.numpy() for name, t in kept.items()}
