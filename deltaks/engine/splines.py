"""Interpolation in radial tables."""

import torch
from torch import Tensor

STEP, FINE_STEP = 0.04, 0.005
# Row n holds the weights of six knots in the coefficient of tⁿ; slopes are five-point differences.
HERMITE = [[0, 0, 12, 0, 0, 0], [1, -8, 0, 8, -1, 0], [-2, 15, -28, 20, -6, 1], [1, -7, 16, -16, 7, -1]]


class Spline:
    """Cubic Hermite interpolation of even functions on multiples of STEP, and zero past the table's end."""

    def __init__(self, values: Tensor) -> None:
        """`values` is (kind, radius, channel)."""
        self.kinds, self.length, channels = values.shape
        padded = [values[:, [2, 1]], values, values.new_zeros(self.kinds, 6, channels)]
        self.table, self.hermite = torch.cat(padded, 1).flatten(0, 1), values.new_tensor(HERMITE) / 12

    def __call__(self, r: Tensor, kind: Tensor) -> Tensor:
        """(channel, …) for distances `r` and the `kind` of each, which broadcasts to them."""
        x = (r / STEP).clamp(max=self.length + 2)
        knot = x.detach().floor()
        t, (c0, c1, c2, c3) = (x - knot).view(-1, 1), self.hermite
        rows = (knot.long() + kind * (self.length + 8)).view(-1, 1) + torch.arange(6, device=r.device)
        weights = c0 + t * (c1 + t * (c2 + t * c3))
        values = torch.nn.functional.embedding_bag(rows, self.table, per_sample_weights=weights, mode="sum")
        return values.T.contiguous().view(-1, *r.shape)


class FineTable:
    """A spline resampled for meshes: single precision, and quadratic in r² over each FINE_STEP."""

    def __init__(self, spline: Spline, device: torch.device) -> None:
        self.length = round((spline.length - 1) * STEP / FINE_STEP)
        knots = torch.arange(self.length, dtype=torch.float64)
        widths, kinds = 2 * knots + 1, torch.arange(spline.kinds)[:, None]
        low, middle, high = (
            spline(FINE_STEP * (knots**2 + share * widths).sqrt().expand(spline.kinds, -1), kinds)
            for share in (0, 0.5, 1)
        )
        parts = low, (4 * middle - 3 * low - high) / widths, 2 * (low + high - 2 * middle) / widths**2
        self.table = torch.cat(parts).flatten(1).to(device, torch.float32)

    def __call__(self, squares: Tensor, kind: Tensor, slope: bool = False) -> list[Tensor]:
        """Values (channel, …) at `squares` of r / FINE_STEP and, if asked for, their slopes in those."""
        squares = squares.clamp(0, (self.length - 1) ** 2)
        knot = squares.sqrt().floor_()
        rows = self.table.index_select(1, knot.long().add_(kind * self.length).view(-1))
        (c0, c1, c2), t = rows.view(3, -1, *squares.shape), squares.addcmul_(knot, knot, value=-1)
        c0.addcmul_(c1.addcmul_(c2, t), t)
        return [c0, c1.addcmul_(c2, t)] if slope else [c0]
