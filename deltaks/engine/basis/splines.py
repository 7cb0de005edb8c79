"""Interpolation in radial tables."""

import numpy as np
import torch
from scipy.interpolate import make_interp_spline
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
    """Even functions resampled for meshes: single precision, and cubic in r² over each FINE_STEP.

    Near a nucleus the mesh's points pull on it with hundreds of hartree per bohr, which cancel. Forces
    are smooth only if the slopes are good to one part in a million, which takes a spline of high order.
    """

    def __init__(self, values: Tensor, device: torch.device) -> None:
        """`values` is (kind, channel, radius), on multiples of STEP."""
        count = values.shape[-1]
        self.length = round((count - 1) * STEP / FINE_STEP)
        mirrored = np.concatenate([values.numpy()[..., :0:-1], values.numpy()], -1)
        spline = make_interp_spline(STEP * np.arange(1 - count, count), mirrored, k=7, axis=-1)
        knots, shares = np.arange(self.length)[:, None], np.linspace(0, 1, 4)
        widths = 2.0 * knots + 1
        samples = spline(FINE_STEP * np.sqrt(knots**2 + shares * widths))
        table = samples @ np.linalg.inv(np.vander(shares, increasing=True)).T / widths ** np.arange(4)
        table[..., -1, :] = 0  # for all points past the end
        self.table = (
            torch.tensor(table).permute(3, 1, 0, 2).flatten(0, 1).flatten(1).to(device, torch.float32)
        )

    def __call__(self, squares: Tensor, kind: Tensor, slope: bool = False) -> list[Tensor]:
        """Values (channel, …) at `squares` of r / FINE_STEP and, if asked for, their slopes in those."""
        squares = squares.clamp(0, (self.length - 1) ** 2)
        knot = squares.sqrt().floor_()
        rows = self.table.index_select(1, knot.long().add_(kind * self.length).view(-1))
        coefficients, t = rows.view(4, -1, *squares.shape), squares.addcmul_(knot, knot, value=-1)
        return cubic(coefficients, t, slope)


def cubic(c: Tensor, x: Tensor, slope: bool = True) -> list[Tensor]:
    """The value of Σ c[n] xⁿ and, if asked for, its slope. Overwrites `c`."""
    value = c[0].addcmul_(c[1].addcmul_(c[2].addcmul_(c[3], x), x), x)
    return [value, c[1].addcmul_(c[2].addcmul_(c[3], x), x)] if slope else [value]
