"""How far an atom's bonding lies from that of the atoms a model was trained on."""

import torch
from torch import Tensor, nn

FLOOR = 0.02  # differences in a projected population below this are never held against an atom
LIMIT = 5.0  # times the distance of the farthest training atom


class Domain(nn.Module):
    """A Mahalanobis distance for each element, over its projected populations."""

    centres: Tensor
    metrics: Tensor

    def __init__(self, elements: int, features: int) -> None:
        super().__init__()
        self.register_buffer("centres", torch.zeros(elements, features, dtype=torch.float64))
        self.register_buffer("metrics", torch.zeros(elements, features, features, dtype=torch.float64))

    def forward(self, populations: Tensor, kinds: Tensor) -> Tensor:
        """Each atom's distance, in units in which the farthest training atom has at most 1."""
        return (self.metrics[kinds] @ (populations - self.centres[kinds])[..., None]).norm(dim=(1, 2))

    def fit(self, populations: Tensor, kinds: Tensor) -> None:
        for kind in kinds.unique():
            own = populations[kinds == kind]
            self.centres[kind] = centre = own.mean(0)
            spread = own.T.cov(correction=0) + FLOOR**2 * torch.eye(len(centre), device=own.device)
            metric = torch.linalg.cholesky(spread).inverse()
            self.metrics[kind] = metric / ((own - centre) @ metric.T).norm(dim=1).max().clamp(min=3)
