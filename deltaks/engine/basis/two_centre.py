"""Two-centre integrals from radial tables (Talman, J. Chem. Phys. 80, 2000 (1984))."""

from functools import lru_cache

import torch
from torch import Tensor

from deltaks.engine.basis.harmonics import gaunt, solid_harmonics
from deltaks.engine.basis.radial import STEP, WAVE_STEP, WAVES, Shells, bessel_kernel
from deltaks.engine.basis.splines import Spline


class TwoCentre:
    """⟨left at the origin | right at a vector⟩, or the same with −∇²/2 between them."""

    def __init__(self, left: Shells, right: Shells, device: torch.device, kinetic: bool = False) -> None:
        self.left, self.right = left.counts, right.counts
        self.kinds = len(right.radii)
        q = torch.tensor(WAVES)
        weights = 8 * WAVE_STEP * q * q * (q * q / 2 if kinetic else 1)
        length = int((left.radii.max() + right.radii.max()) / STEP) + 4
        tables, self.couplings = [], {}
        kernels = [bessel_kernel(l, length) for l in range(len(self.left) + len(self.right) - 1)]
        for l1, f1 in enumerate(left.spectra):
            for l2, f2 in enumerate(right.spectra):
                product = (f1[:, None, :, None] * weights * f2[:, None]).flatten(2, 3).flatten(0, 1)
                for l in range(abs(l1 - l2), l1 + l2 + 1, 2):
                    tables.append(product @ kernels[l].T)
                    self.couplings[l1, l2, l] = (-1) ** ((l1 - l2 - l) // 2) * gaunt(l1, l2, l).to(device)
        self.widths = [table.shape[1] for table in tables]
        self.spline = Spline(torch.cat(tables, 1).to(device).mT)

    def __call__(self, vectors: Tensor, left_kind: Tensor, right_kind: Tensor) -> Tensor:
        """(vector, left slot, right slot), for (vector, 3) and the species at each end."""
        distances = (vectors.square().sum(1) + 1e-30).sqrt()
        radial = self.spline(distances, left_kind * self.kinds + right_kind).split(self.widths)
        harmonics = solid_harmonics(vectors.T, len(self.left) + len(self.right) - 2)
        blocks: dict[tuple[int, int], Tensor] = {}
        for ((l1, l2, l), coupling), values in zip(self.couplings.items(), radial, strict=True):
            angular = (coupling @ harmonics[l])[:, None]
            part = values.view(self.left[l1], 1, self.right[l2], 1, -1) * angular
            blocks[l1, l2] = blocks[l1, l2] + part if (l1, l2) in blocks else part
        rows = [
            torch.cat([blocks[l1, l2].flatten(2, 3).flatten(0, 1) for l2 in range(len(self.right))], 1)
            for l1 in range(len(self.left))
        ]
        return torch.cat(rows).permute(2, 0, 1)


two_centre = lru_cache(maxsize=8)(TwoCentre)
