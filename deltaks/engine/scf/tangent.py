"""A stand-in for expensive terms, between the few times that they are evaluated."""

from collections.abc import Sequence

import torch
from torch import Tensor

from deltaks.engine.term import Linear, Term, trace

USUAL_SHARE, LARGEST_SHARE = 0.1, 0.5  # of the last change in their operator, that is still to come


class Tangent:
    """Their value and slope at one density matrix, and their curvature along the way from the `last` one."""

    def __init__(self, terms: Sequence[Term], density: Tensor, last: Tangent | None = None) -> None:
        parts = [term.energy_and_operator(term.field(density)) for term in terms]
        self.energy, self.tiles = (torch.stack(part).sum(0) for part in zip(*parts, strict=True))
        self.density, self.curved = density, last is not None
        if last is not None:
            self.change: Tensor = self.tiles - last.tiles
            self.curvature: Tensor = trace(density - last.density, self.change)

    def near(self, density: Tensor) -> Linear:
        tiles, energy = self.tiles, self.energy
        if self.curved:
            share = trace(density - self.density, self.change) / self.curvature
            share = share.clamp(-LARGEST_SHARE, LARGEST_SHARE)
            if density is self.density:
                share = share + USUAL_SHARE
            tiles, energy = tiles + share * self.change, energy - share**2 * self.curvature / 2
        return Linear(tiles, energy - trace(self.density, tiles))
