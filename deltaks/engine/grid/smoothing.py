"""Smooth copies of the basis functions, for meshes too coarse to hold the functions themselves."""

from dataclasses import replace
from functools import lru_cache

import numpy as np
import torch
from scipy.special import spherical_jn

from deltaks.engine.basis.radial import RADII, STEP, TAPER, WAVE_STEP, WAVES, Shells, bessel_kernel, fade

CORES = 1.2, 1.5, 1.8, 2.1, 2.4, 2.7, 3.0  # bohr: the radii within which a function may be made smooth
LEAKAGE = 2e-9  # the norm² that a soft function may have in waves whose products leave the mesh
SHARPNESS = 40.0  # how quickly a wave stops counting towards that, below the mesh's shortest
SHORTEST_SHAPE = 21.0  # of the waves that hard functions are made of
SMALLNESS = 1e-6  # the penalty on a hard function's norm²
# The basis has no waves this short. Unless they count too, its two parts fill up with them.
BEYOND = np.arange(WAVES[-1], np.pi / STEP, 0.5)[1:]


@lru_cache(maxsize=16)
def low_pass(shells: Shells, start: float, stop: float) -> Shells:
    """The same functions, within the same ranges, faded out between two wave numbers.

    The norm that this takes away is put back between the two, so that no exchange hole loses weight.
    """
    q, length = torch.tensor(WAVES), shells.length
    measure, kept = 2 / np.pi * WAVE_STEP * q * q, fade((q - start) / (stop - start))
    removed = []
    for l, f in enumerate(shells.spectra):
        bump = kept * (1 - kept)
        a, b, c = ((f * f * measure * x).sum(-1, keepdim=True) for x in (bump**2, bump * kept, 1 - kept**2))
        gain = kept + bump * c / (b + (b * b + a * c).sqrt() + 1e-30)
        removed.append(f * measure * (1 - gain) @ bessel_kernel(l, length).T)
    ends = torch.tensor(shells.radii).clamp(min=STEP)[..., None]
    values = shells.values.clone()
    values[..., :length] -= torch.cat(removed, 1) * fade(
        (torch.tensor(RADII[:length]) / ends - 1) / TAPER + 1
    )
    return replace(shells, values=values)


def _bessel(l: int, radii: np.ndarray) -> torch.Tensor:
    """j_l(qr) on (the first RADII, WAVES and BEYOND)."""
    within = bessel_kernel(l, len(radii)) * torch.tensor(radii**l)[:, None]
    return torch.cat([within, torch.tensor(spherical_jn(l, np.outer(radii, BEYOND)))], 1)


@lru_cache(maxsize=4)
def split(shells: Shells, shortest: float) -> tuple[Shells, Shells, Shells]:
    """Soft, hard, and whole plus soft functions: φφ = soft · soft + hard · (whole + soft).

    Products of soft functions have no wave number past `shortest`. The hard ones end close to their atom.
    """
    q = torch.tensor(np.concatenate([WAVES, BEYOND]))
    measure = 2 / np.pi * q * q * torch.diff(q, prepend=q[:1])
    x = q / shortest
    weights = measure * torch.exp(-SHARPNESS * (1 - x).clamp(min=0) ** 2) * x.clamp(min=1) ** 2
    spectra = [torch.nn.functional.pad(f, (0, len(BEYOND))) for f in shells.spectra]
    radii = RADII[: round(CORES[-1] / STEP)]
    kernels = [_bessel(l, radii) for l in range(len(spectra))]
    fits, leaks = [torch.zeros_like(shells.values)], [torch.cat(spectra, 1).square() @ weights]
    for core in CORES:
        r, parts, left = torch.tensor(radii[: round(core / STEP)]), [], []
        shapes = (
            torch.cos(torch.arange(0, SHORTEST_SHAPE, np.pi / core)[:, None] * r) * (1 - (r / core) ** 2) ** 3
        )
        for l, f in enumerate(spectra):
            weighted = shapes * STEP * r ** (l + 2)
            waves = weighted @ kernels[l][: len(r)]
            gram = waves * weights @ waves.T + SMALLNESS * weighted * r**l @ shapes.T
            amounts = f * weights @ torch.linalg.solve(gram, waves).T
            parts.append(amounts @ shapes)
            left.append((f - amounts @ waves).square() @ weights)
        fits.append(torch.nn.functional.pad(torch.cat(parts, 1), (0, len(RADII) - len(r))))
        leaks.append(torch.cat(left, 1))
    leakage = torch.stack(leaks)
    chosen = (leakage <= (2 * leakage[-1]).clamp(min=LEAKAGE)).int().argmax(0)
    hard = torch.stack(fits).take_along_dim(chosen[None, ..., None], 0)[0]
    cores = np.array([-2 * STEP, *CORES])[chosen.numpy()] + 2 * STEP
    radii = np.maximum(shells.radii, cores)
    return (
        replace(shells, values=shells.values - hard, radii=radii),
        replace(shells, values=hard, radii=cores),
        replace(shells, values=2 * shells.values - hard, radii=radii),
    )
