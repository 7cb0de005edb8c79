"""A Bayesian neural network: Gaussian weights, fitted by variational inference (Blundell et al., 2015)."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from deltaks.screening.learning.kernels import batches
from deltaks.screening.learning.storage import part

DRAWS = 100
NOMINAL = np.array([0.6827, 0.9545, 0.9973])  # within 1, 2 and 3σ
_HIDDEN, _STEPS = (32, 16), 400
_KL_WEIGHT = 0.1  # at full weight, a hundred rows cannot move a thousand weights from their prior


@part("BayesianNetwork")
@dataclass(frozen=True)
class BayesianNetwork:
    means: list[np.ndarray]  # per layer (input, output), with the bias as the last row
    spreads: list[np.ndarray]
    centre: float
    unit: float

    def predict(self, z: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Mean and standard deviation over draws of the weights. Every row meets the same draws."""
        random = np.random.default_rng(0)
        layers = [
            (mean + spread * random.standard_normal((DRAWS, *mean.shape))).astype(np.float32)
            for mean, spread in zip(self.means, self.spreads, strict=True)
        ]
        results = []
        for rows in batches(len(z), 200):
            h = z[rows].astype(np.float32)
            for depth, weights in enumerate(layers):
                h = (np.maximum(h, 0) if depth else h) @ weights[:, :-1] + weights[:, -1:]
            results.append([h[..., 0].mean(axis=0, dtype=float), h[..., 0].std(axis=0, dtype=float)])
        mean, sd = np.concatenate(results, axis=1)
        return self.centre + self.unit * mean, self.unit * sd


def fit_bayesian(z: np.ndarray, y: np.ndarray) -> BayesianNetwork:
    """Gaussian negative log-likelihood plus the Kullback-Leibler divergence from the prior."""
    import torch

    random = torch.Generator().manual_seed(0)
    centre, unit = float(y.mean()), float(y.std()) or 1.0
    inputs, labels = (torch.tensor(a, dtype=torch.float32) for a in (z, (y - centre) / unit))
    shapes = [(before + 1, after) for before, after in pairwise((z.shape[1], *_HIDDEN, 1))]
    sizes = [before * after for before, after in shapes]
    prior = torch.cat([torch.full((n,), 2 / shape[0] ** 0.5) for n, shape in zip(sizes, shapes, strict=True)])
    mean = (0.5 * prior * torch.randn(len(prior), generator=random)).requires_grad_()
    log_spread, log_noise = (0.1 * prior).log().requires_grad_(), torch.tensor(-0.7, requires_grad=True)
    optimiser = torch.optim.Adam([mean, log_spread, log_noise], 0.01, fused=True)
    for _ in range(_STEPS):
        spread, h = log_spread.exp(), inputs
        drawn = mean + spread * torch.randn(4, len(prior), generator=random)
        for depth, (flat, shape) in enumerate(zip(drawn.split(sizes, dim=1), shapes, strict=True)):
            weights = flat.view(-1, *shape)
            h = (h.relu() if depth else h) @ weights[:, :-1] + weights[:, -1:]
        misfit = ((h[..., 0] - labels) / log_noise.exp()).square().mean() / 2 + log_noise
        divergence = ((spread.square() + mean.square()) / (2 * prior.square()) - log_spread).sum()
        (misfit + _KL_WEIGHT * divergence / len(y)).backward()
        optimiser.step()
        optimiser.zero_grad()
    means, spreads = (
        [flat.view(shape).numpy() for flat, shape in zip(t.detach().split(sizes), shapes, strict=True)]
        for t in (mean, log_spread.exp())
    )
    return BayesianNetwork(means, spreads, centre, unit)


def data_sd(errors: np.ndarray, model_sd: np.ndarray) -> float:
    """The part of held-out errors that the uncertainty of the weights does not account for."""
    return float(np.sqrt(max(np.mean(errors**2 - model_sd**2), 0)))


def calibration(errors: np.ndarray, model_sd: np.ndarray, folds: np.ndarray) -> dict[str, float]:
    """Coverage at 1, 2 and 3σ, and its mean miss. No fold is scored with a σ taken from its own errors."""
    data = {k: data_sd(errors[folds != k], model_sd[folds != k]) for k in np.unique(folds)}
    total = np.hypot(model_sd, [data[k] for k in folds])
    covered = np.array([np.mean(np.abs(errors) <= k * total) for k in (1, 2, 3)])
    return {
        "model_sd": float(np.sqrt(np.mean(model_sd**2))),
        "data_sd": data_sd(errors, model_sd),
        **{f"within_{k}_sd": float(share) for k, share in enumerate(covered, 1)},
        "calibration_error": float(np.abs(covered - NOMINAL).mean()),
    }
