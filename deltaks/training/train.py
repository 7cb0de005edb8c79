"""From labels to a Δ-model."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from deltaks.errors import ConvergenceError, DeltaKSError
from deltaks.jobs import Runner, in_order, serial
from deltaks.model.deepks import DeePKS
from deltaks.model.functional import DeltaModel
from deltaks.model.geometric import Geometric
from deltaks.model.uncertainty import Uncertainty
from deltaks.training import calibration, passes
from deltaks.training.deepks_fit import fit_deepks
from deltaks.training.description import describe, grown
from deltaks.training.electronic_fit import Penalties, Ridge
from deltaks.training.equations import Equations
from deltaks.training.geometric_fit import Remainder, Schedule, fit_geometric, force_errors
from deltaks.training.labels import Label

DEEPKS_STEPS = 5  # of its optimiser in each round, for each of the geometric part's
MOST_FAILURES = 0.1  # the share of labels whose SCF may fail in a pass


@dataclass(frozen=True)
class Recipe:
    rounds: int = 2  # fits of the electronic part, each on the orbitals of the last
    architecture: str = "polynomial"
    penalties: Penalties = field(default_factory=Penalties)
    schedule: Schedule = field(default_factory=Schedule)


class Training:
    """With a `start`, its weights are the prior. If the labels add elements, the others' stay as they are."""

    def __init__(
        self, labels: Sequence[Label], recipe: Recipe, device: str, runner: Runner, start: DeltaModel | None
    ) -> None:
        self.labels, self.recipe, self.device, self.runner, self.start = labels, recipe, device, runner, start
        description = describe(labels, recipe.architecture, start, asdict(recipe))
        self.prior = grown(start, description, recipe.penalties) if start else DeltaModel(description)
        self.model = DeltaModel(replace(description, samples=0))  # its geometric part is zero until the end
        self.model.electronic = deepcopy(self.prior.electronic)
        self.inherited = np.arange(len(description.elements)) < (
            len(start.description.elements) if start else 0
        )
        self.free = self.inherited if self.inherited.all() else ~self.inherited
        self.failed: dict[str, str] = description.training.setdefault("failed", {})
        self.gap_samples: tuple[np.ndarray, float] | None = None

    def solved(self, job: Callable[..., Any], name: str) -> tuple[list[Any], np.ndarray]:
        """The job's results for the labels whose SCF converges, and those labels' folds."""
        outcomes = in_order(self.runner, partial(job, self.model, self.device), self.labels, name)
        self.model.cpu()
        good = np.array([not isinstance(outcome, DeltaKSError) for outcome in outcomes])
        self.failed |= {str(self.labels[i]): f"{name}: {outcomes[i]}" for i in np.flatnonzero(~good).tolist()}
        if 1 - good.mean() > MOST_FAILURES:
            first = int(good.argmin())
            raise ConvergenceError(
                f"{sum(~good)} labels failed; the first is {self.labels[first]}: {outcomes[first]}"
            )
        return [outcomes[i] for i in np.flatnonzero(good)], calibration.folds_of(self.labels)[good]

    def fit_electronic(self, found: list[Equations], folds: np.ndarray, last: bool) -> None:
        electronic, recipe = self.model.electronic, self.recipe
        if isinstance(electronic, DeePKS):
            return fit_deepks(
                electronic, found, recipe.penalties, DEEPKS_STEPS * recipe.schedule.steps, self.device
            )
        start = self.prior.electronic.get_buffer("weights").numpy()
        ridge = Ridge(found, self.model.description.elements, start, self.free, recipe.penalties, self.device)
        weights, factor = ridge.fit()
        electronic.weights.copy_(torch.tensor(weights))
        if (
            last
            and len({fold for fold, e in zip(folds, found, strict=True) if len(e.gap)}) == calibration.FOLDS
        ):
            scale, floor = calibration.gap_scales(*calibration.held_out_gaps(ridge, folds))
            self.gap_samples = scale * ridge.samples(factor, calibration.SAMPLES), floor

    def _fit_network(self, network: Geometric, remainders: Sequence[Remainder], steps: int) -> None:
        source, schedule = (
            self.model.description.training["source"],
            replace(self.recipe.schedule, steps=steps),
        )
        fit_geometric(network, self.prior.geometric, remainders, self.free, source, schedule, self.device)

    def _fit_domain(self, remainders: Sequence[Remainder]) -> None:
        self.model.domain = deepcopy(self.prior.domain)
        self.model.domain.fit(*_atoms(remainders), torch.tensor(self.inherited))

    def finish(self, solved: list[tuple[Remainder, float]], folds: np.ndarray) -> DeltaModel:
        """Fits the geometric part and the domain; first without one fold, if there are intervals to size."""
        model, network, steps = self.model, deepcopy(self.prior.geometric), self.recipe.schedule.steps
        remainders, gap_errors = zip(*solved, strict=True)
        if self.start is None:
            network.initialise(torch.Generator().manual_seed(self.recipe.schedule.seed))
        held = [r for r, fold in zip(remainders, folds, strict=True) if fold == 0]
        if self.gap_samples is not None and any(np.isfinite(r.forces).any() for r in held):
            kept = [r for r, fold in zip(remainders, folds, strict=True) if fold]
            self._fit_network(network, kept, steps * 2 // 3)
            self._fit_domain(kept)
            populations, kinds = _atoms(held)
            distances = model.domain(populations, kinds).numpy()
            scales = calibration.force_scales(
                force_errors(network, held), distances, kinds.numpy(), len(self.free)
            )
            self._calibrate(scales, np.array(gap_errors))
            steps -= steps * 2 // 3
        self._fit_network(network, remainders, steps)
        self._fit_domain(remainders)
        model.geometric = network
        return model

    def _calibrate(self, force_scales: np.ndarray, gap_errors: np.ndarray) -> None:
        assert self.gap_samples is not None
        (samples, floor), before = self.gap_samples, self.prior.uncertainty
        found = Uncertainty(*samples.shape)
        found.samples.copy_(torch.tensor(samples))
        found.force_scales.copy_(torch.tensor(force_scales))
        found.gap_floor.fill_(calibration.self_consistent_floor(floor, gap_errors))
        if before is not None and not self.free.all():
            kept = torch.tensor(self.inherited)
            found.samples[:, kept], found.force_scales[kept] = (
                before.samples[:, kept],
                before.force_scales[kept],
            )
        self.model.uncertainty = found
        self.model.description = replace(self.model.description, samples=len(samples))


def _atoms(remainders: Sequence[Remainder]) -> tuple[Tensor, Tensor]:
    populations, kinds = zip(*((r.populations, r.kinds) for r in remainders), strict=True)
    return torch.tensor(np.concatenate(populations)), torch.tensor(np.concatenate(kinds))


def train(
    labels: Sequence[Label], recipe: Recipe, device: str = "cpu", runner: Runner = serial,
    start: DeltaModel | None = None,
) -> DeltaModel:  # fmt: skip
    training = Training(labels, recipe, device, runner, start)
    for number in range(1, recipe.rounds + 1):
        job = passes.first_equations if number == 1 and start is None else passes.later_equations
        training.fit_electronic(*training.solved(job, f"Bands, round {number}"), last=number == recipe.rounds)
    return training.finish(*training.solved(passes.remainder, "Forces"))
