"""How far an atom's bonding lies from that of the atoms a model was trained on."""

import torch
from torch import Tensor, nn

FLOOR = 0.02  # differences in a projected population below this are never held against an atom
LIMIT = 3.5  # times the distance of the farthest training atom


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

    def fit(self, populations: Tensor, kinds: Tensor, inherited: Tensor) -> None:
        """An `inherited` element keeps its shape, and is widened if these atoms need it."""
        for kind in kinds.unique():
            own, least = populations[kinds == kind], 1
            if not inherited[kind]:
                self.centres[kind], least = own.mean(0), 3
                spread = own.T.cov(correction=0) + FLOOR**2 * torch.eye(own.shape[1])
                self.metrics[kind] = torch.linalg.cholesky(spread).inverse()
            self.metrics[kind] /= self(own, kind.expand(len(own))).max().clamp(min=least)
