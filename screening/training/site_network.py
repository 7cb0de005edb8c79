"""Training of the site network on all sources and targets at once."""

import numpy as np
import pandas as pd
import torch
from torch import Tensor
from torch.nn import functional

from deltaks.screening.chemistry.sites import assign
from deltaks.screening.energetics import network
from deltaks.screening.energetics.hull import Hull
from deltaks.screening.energetics.members import SLOTS, decompose
from deltaks.screening.energetics.network import (
    BLOCKS,
    HEADS,
    OVERALL,
    PER_SLOT,
    TARGETS,
    TOKEN,
    WIDTH,
    Ensemble,
)
from deltaks.screening.species import SYMBOLS
from deltaks.screening.training.datasets import Data, lowest_perovskites
from deltaks.screening.training.phases import competing

_SOURCE_WEIGHT = {"mp": 1.0, "old_mp": 0.6, "oqmd": 0.5}
_BATCH = 256
_ERROR_SCALE = torch.tensor([1, 1, 1, 1, 1, 1, 0.15])
_TERM_WEIGHT = torch.tensor([0.5, 0.3, 1, 1, 0.5, 0.7, 1.5, 0.02, 0.03])


def examples(entries: pd.DataFrame) -> pd.DataFrame:
    """One row per formula and energy scale: the perovskite's targets, and if another form is lower."""
    rows = lowest_perovskites(entries)
    rows = rows[(rows.source != "old_mp") | ~rows.key.isin(rows.key[rows.source == "mp"])]
    current = entries[entries.source == "mp"].sort_values("formation_energy", kind="stable")
    lowest = current.drop_duplicates("key")
    # A perovskite far above the hull with no other form on record says nothing about those.
    lowest = lowest[~lowest.perovskite | (lowest.e_above_hull < 0.03)]
    other_forms_only = lowest[~lowest.key.isin(rows.key[rows.source == "mp"])].assign(
        **dict.fromkeys((*TARGETS, "unmixed_energy"), np.nan)
    )
    rows = pd.concat([rows, other_forms_only], ignore_index=True)
    other = rows.key.map(1.0 - lowest.set_index("key").perovskite)
    return rows.assign(other_polymorph_probability=other.where(rows.source == "mp").astype(float))


def slots(rows: pd.DataFrame) -> np.ndarray:
    """(row, slot) species."""
    members = decompose(assign(rows.atoms))
    first = np.unique(members.row, return_index=True)[1]
    return members.species[members.member[first]]


def describe(rows: pd.DataFrame, hull: Hull) -> np.ndarray:
    return network.describe(slots(rows), hull)


def train(source: Data, networks: int = 4, epochs: int = 80) -> tuple[Hull, Ensemble]:
    rows, hull = examples(source.entries), competing(source.phases, source.entries)
    descriptors = describe(rows, hull)
    # Every slot has the same scale, so that the slots of a site can share weights.
    per_slot = descriptors[:, : -len(OVERALL)].reshape(-1, len(PER_SLOT))
    overall = descriptors[:, -len(OVERALL) :]
    arrays = {
        name: np.concatenate([np.tile(f(per_slot, axis=0), len(SLOTS)), f(overall, axis=0)])
        for name, f in (("mean", np.mean), ("scale", np.std))
    }  # fmt: skip
    data = [
        torch.from_numpy(Ensemble(arrays).scaling.scaled(descriptors)),
        torch.from_numpy(network.atomic_numbers(descriptors)),
        torch.tensor(descriptors[:, -len(OVERALL)]),
        _labels(rows),
        torch.tensor((rows.source == "oqmd").to_numpy(np.float32)),
        torch.tensor(rows.source.map(_SOURCE_WEIGHT).to_numpy(np.float32)),
    ]
    fitted = []
    for seed in range(networks):
        torch.manual_seed(seed)
        fitted.append(_optimise(_initial(), data, epochs))
    return hull, Ensemble(arrays | {name: np.stack([w[name] for w in fitted]) for name in fitted[0]})


def _initial() -> dict[str, Tensor]:
    shapes = {f"{site}.weight": (len(PER_SLOT), TOKEN) for site in "ABX"}
    shapes |= {"input.weight": (5 * TOKEN + len(OVERALL), WIDTH), "output.weight": (WIDTH, 2 * HEADS)}
    shapes |= {f"{name}{i}.weight": (WIDTH, WIDTH) for name in ("up", "down") for i in range(BLOCKS)}
    weights = {name: torch.randn(shape) * 0.6 / shape[0] ** 0.5 for name, shape in shapes.items()}
    weights["output.weight"] *= 0.2
    weights |= {f"{site}.element": torch.zeros(len(SYMBOLS), TOKEN) for site in "ABX"}
    weights |= {f"{name}.bias": torch.zeros(WIDTH) for name in ("input", *(f"up{i}" for i in range(BLOCKS)))}
    return weights | {"output.bias": torch.zeros(2 * HEADS)}


def _loss(w: dict[str, Tensor], batch: list[Tensor]) -> Tensor:
    x, z, competing, y, oqmd, weight = batch
    heads = network.forward(w, x, z, functional.silu, torch.cat)
    heads = heads[:, :HEADS] + oqmd[:, None] * heads[:, HEADS:]  # OQMD has its own energy scale
    direct, through_hull, blend, above, step = network.energies(heads, competing, torch.tanh)
    energy = blend + step * heads[:, 7].sigmoid().detach()
    predicted = torch.stack([direct, through_hull, blend, energy, step, above, heads[:, 5]], 1)
    target, odds = y[:, :7].nan_to_num(), y[:, 7:].nan_to_num()
    # A stable compound or a metal is at zero; any prediction below it is right.
    error = torch.where(target == 0, predicted.relu(), predicted - target) * _ERROR_SCALE
    # Beyond 0.4 eV/atom the loss flattens: the databases hold unconverged runs and swapped sites.
    terms = 0.4 * torch.log1p((error**2 + 2e-5).sqrt() / 0.4)
    classes = functional.binary_cross_entropy_with_logits(heads[:, 6:8], 0.02 + 0.96 * odds, reduction="none")
    return weight @ (torch.cat([terms, classes], 1) * ~y.isnan()) @ _TERM_WEIGHT / len(x) * 10


def _labels(rows: pd.DataFrame) -> Tensor:
    """What each term of the loss aims at, or NaN."""
    step = rows.formation_energy - rows.unmixed_energy
    columns = [*[rows.unmixed_energy] * 3, rows.formation_energy.where(step.isna()), step.where(step != 0)]
    columns += [rows.e_above_hull, rows.band_gap, rows.other_polymorph_probability]
    stepped = (step != 0).astype(float).where(step.notna() & (rows.source == "mp"))
    return torch.tensor(np.column_stack([*columns, stepped]), dtype=torch.float32)


def _optimise(w: dict[str, Tensor], data: list[Tensor], epochs: int) -> dict[str, np.ndarray]:
    hidden = [t.requires_grad_() for name, t in w.items() if name.endswith("weight") and name[0] in "iud"]
    rest = [t.requires_grad_() for t in w.values() if not t.requires_grad]
    optimisers = [
        torch.optim.Muon(hidden, lr=0.013, weight_decay=0.03),
        torch.optim.AdamW(rest, lr=0.008, weight_decay=0.03, fused=True),
    ]
    # OQMD is half of the rows and the least like the target, so an epoch takes a third of it.
    other, oqmd = ((data[4] == flag).nonzero()[:, 0] for flag in (0, 1))
    batches = max(1, (len(other) + len(oqmd) // 3) // _BATCH)
    steps = epochs * batches

    def rate(step: int) -> float:
        return min((step + 1) / 30, 1.25 * (1 - step / steps), 1)

    schedules = [torch.optim.lr_scheduler.LambdaLR(optimiser, rate) for optimiser in optimisers]
    for _ in range(epochs):
        chosen = torch.cat([other, oqmd[torch.randperm(len(oqmd))[: len(oqmd) // 3]]])
        for rows in chosen[torch.randperm(len(chosen))].tensor_split(batches):
            _loss(w, [array[rows] for array in data]).backward()
            for optimiser, schedule in zip(optimisers, schedules, strict=True):
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
    return {name: t.detach().numpy() for name, t in w.items()}
