"""Half-widths of 90% intervals for a model's errors against its target, in atomic units."""

import torch
from torch import Tensor, nn

TYPICAL_DISTANCE = 0.5  # an atom this far out in the domain has twice the force error of one at its centre


class Uncertainty(nn.Module):
    samples: Tensor  # (sample, element, feature): changes of the weights that the labels would allow
    gap_floor: Tensor  # the part of a gap's error that more labels would not remove
    force_scales: Tensor  # for each element

    def __init__(self, samples: int, elements: int, features: int) -> None:
        super().__init__()
        self.register_buffer("samples", torch.zeros(samples, elements, features))
        self.register_buffer("gap_floor", torch.zeros(()))
        self.register_buffer("force_scales", torch.zeros(elements))

    def gap(self, slopes: Tensor, kinds: Tensor) -> Tensor:
        """From the gap's derivatives (atom, feature) with respect to each atom's weights."""
        return ((self.samples[:, kinds] * slopes).sum((1, 2)).square().mean() + self.gap_floor**2).sqrt()

    def forces(self, distances: Tensor, kinds: Tensor) -> Tensor:
        """Of each component on each atom, from its distance in the model's domain."""
        return self.force_scales[kinds] * (TYPICAL_DISTANCE + distances)
