"""One scikit-learn estimator that trains any of the architectures, alone or as a bagged ensemble."""

import json
from typing import Any, Self

import numpy as np
import torch
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.utils.validation import check_is_fitted, validate_data
from torch import Tensor, nn

from deltaks.screening.learning.architectures import ARCHITECTURES, PhysicsInformed, outputs
from deltaks.screening.learning.portable import Stored


class NeuralRegressor(RegressorMixin, BaseEstimator):
    """`architecture` is a key of `ARCHITECTURES`. Several `members` each see a bootstrap sample."""

    def __init__(
        self,
        architecture: str = "mlp",
        members: int = 1,
        epochs: int = 100,
        loss: str = "mse",
        learning_rate: float = 0.004,
        physics_weight: float = 0.1,
        random_state: int = 0,
    ) -> None:
        self.architecture = architecture
        self.members = members
        self.epochs = epochs
        self.loss = loss
        self.learning_rate = learning_rate
        self.physics_weight = physics_weight
        self.random_state = random_state

    def fit(self, X: Any, y: Any, e_above_hull: Any = None) -> Self:
        """The PINN also learns `e_above_hull`, if it is given."""
        x, y = validate_data(self, X, y, y_numeric=True, ensure_min_samples=2)
        self.names_ = list(getattr(self, "feature_names_in_", map(str, range(x.shape[1]))))
        self.centre_, self.mean_, self.scale_ = x.mean(axis=0), float(y.mean()), float(y.std() or 1)
        targets = [y - self.mean_] + ([] if e_above_hull is None else [np.asarray(e_above_hull)])
        inputs = torch.tensor(x - self.centre_, dtype=torch.float32)
        labels = torch.tensor(np.column_stack(targets) / self.scale_, dtype=torch.float32)
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(self.random_state)
            n = len(y)
            samples = [
                torch.randint(n, (n,)) if self.members > 1 else torch.arange(n) for _ in range(self.members)
            ]
            self.networks_ = [self._train(inputs[rows], labels[rows]) for rows in samples]
        return self

    def _train(self, x: Tensor, y: Tensor) -> nn.Module:
        network = ARCHITECTURES[self.architecture](self.names_)
        criterion = {"mse": nn.functional.mse_loss, "mae": nn.functional.l1_loss}[self.loss]
        batches = max(1, min(len(x) // 16, max(len(x) // 128, 8)))
        optimiser = torch.optim.Adam(network.parameters(), fused=True)
        schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, self.learning_rate, self.epochs * batches)
        for _ in range(self.epochs):
            for rows in torch.randperm(len(x)).tensor_split(batches):
                loss = criterion(network(x[rows])[:, : y.shape[1]], y[rows])
                if isinstance(network, PhysicsInformed):
                    loss = loss + self.physics_weight * network.violation(x[rows], -self.mean_ / self.scale_)
                loss.backward()
                optimiser.step()
                optimiser.zero_grad()
                schedule.step()
        return network

    def predict(self, X: Any, return_std: bool = False) -> Any:
        check_is_fitted(self)
        each = (
            outputs(self.networks_, validate_data(self, X, reset=False) - self.centre_) * self.scale_
            + self.mean_
        )
        return (each.mean(axis=0), each.std(axis=0)) if return_std else each.mean(axis=0)

    def export(self) -> Stored:
        header: dict[str, Any] = {
            "form": "neural",
            "architecture": self.architecture,
            "names": json.dumps(self.names_),
        }
        header |= {"members": self.members, "mean": self.mean_, "scale": self.scale_}
        arrays = {"centre": self.centre_}
        for i, network in enumerate(self.networks_):
            arrays |= {f"{i}/{name}": tensor.numpy() for name, tensor in network.state_dict().items()}
        return Stored(header, arrays)
