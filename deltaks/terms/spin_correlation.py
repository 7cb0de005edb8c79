"""PBE's correlation in a spin-polarised density, which has too many variables for a table.

Perdew, Burke and Ernzerhof, Phys. Rev. Lett. 77, 3865 (1996), on the uniform gas of Perdew and Wang,
Phys. Rev. B 45, 13244 (1992). The constants have the digits that libxc gives them.
"""

import math

import torch
from torch import Tensor

BETA, GAMMA = 0.06672455060314922, (1 - math.log(2)) / math.pi**2
# A, α₁ and β₁ … β₄ of the gas without spin, of the fully polarised one, and of minus the spin stiffness.
UNIFORM_GAS = (
    (0.0310907, 0.21370, 7.5957, 3.5876, 1.6382, 0.49294),
    (0.01554535, 0.20548, 14.1189, 6.1977, 3.3662, 0.62517),
    (0.0168869, 0.11125, 10.357, 3.6231, 0.88026, 0.49671),
)
CURVATURE = 1.709920934161366  # of the spin interpolation at ζ = 0
LEAST_DENSITY, LEAST_SHARE, LARGEST_SQUARE = 1e-9, 1e-5, 1e6  # these keep single precision finite


def _uniform_gas(root: Tensor, a: float, alpha: float, *betas: float) -> Tensor:
    """Per electron. `root` is that of the Wigner-Seitz radius."""
    series = root * (betas[0] + root * (betas[1] + root * (betas[2] + root * betas[3])))
    return -2 * a * (1 + alpha * root * root) * torch.log1p(1 / (2 * a * series))


def correlation(fields: Tensor) -> Tensor:
    """The energy density, from twice each spin's (ρ, ∇ρ) as (spin, 4, point)."""
    channels = fields[:, 0].clamp(min=LEAST_DENSITY)
    density = (channels[0] + channels[1]) / 2
    shares = (channels / density).clamp(min=LEAST_SHARE)  # 1 ± ζ
    thirds, cube_root = (shares.log() / 3).exp(), (density.log() / 3).exp()
    root = math.sqrt((3 / (4 * math.pi)) ** (1 / 3)) * cube_root.rsqrt()
    unpolarised, polarised, softness = (_uniform_gas(root, *row) for row in UNIFORM_GAS)
    interpolation = ((shares * thirds).sum(0) - 2) / (2 ** (4 / 3) - 2)
    fourth = (shares[0] - 1).square().square()
    gas = unpolarised + interpolation * (
        (polarised - unpolarised) * fourth - softness * (1 - fourth) / CURVATURE
    )
    phi = thirds.square().sum(0) / 2
    scale, screening = GAMMA * phi**3, 16 / math.pi * (3 * math.pi**2) ** (1 / 3) * cube_root * phi * phi
    square = ((fields[0, 1:] + fields[1, 1:]) / (2 * density)).square().sum(0) / screening  # t²
    square = square.clamp(max=LARGEST_SQUARE) * (BETA / GAMMA)
    y = square / torch.expm1(-gas / scale)
    return density * (gas + scale * torch.log1p(square * (1 + y) / (1 + y * (1 + y))))
