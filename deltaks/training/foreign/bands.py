"""Another code's band energies: which of them are kept, and where they go among ours."""

from dataclasses import dataclass, replace

import numpy as np

from deltaks.engine.scf.filling import gap_of

MOST_POINTS = 60
VALENCE_DEPTH = 4.0  # eV; further down, the other code's semicore states could lie between ours
UNCONVERGED_SHARE = 0.25  # of the empty bands: iterative solvers leave the highest ones unconverged


@dataclass(frozen=True, eq=False)
class Bands:
    kpoints: np.ndarray  # fractions of the frame's reciprocal cell
    energies: np.ndarray  # (k, band), rising at each k
    occupied: int  # as the other code counts, with its own semicore states
    promoted: float = 0.0  # electrons in the bands above those

    @property
    def empty(self) -> int:
        return max(self.energies.shape[1] - self.occupied, 0)

    @property
    def gap(self) -> float:
        return gap_of(self.energies, self.occupied)

    def thinned(self, reciprocal: np.ndarray) -> Bands:
        """The edges, the narrowest direct gap, and then always the point farthest from those taken."""
        top, bottom = self.energies[:, self.occupied - 1], self.energies[:, self.occupied]
        first, kept = [top.argmax(), bottom.argmin(), (bottom - top).argmin()], set[int]()
        distance = np.full(len(top), np.inf)
        while len(kept) < MOST_POINTS and (first or distance.max() > 1e-5):
            kept.add(point := int(first.pop() if first else distance.argmax()))
            for sign in 1, -1:  # −k has the bands of k
                step = self.kpoints - sign * self.kpoints[point]
                distance = np.minimum(distance, np.linalg.norm((step - step.round()) @ reciprocal, axis=1))
        return replace(self, kpoints=self.kpoints[sorted(kept)], energies=self.energies[sorted(kept)])

    def aligned(self, occupied: int, count: int) -> np.ndarray:
        """(k, `count`), with the gap after `occupied` bands, and NaN where there is no trustworthy match."""
        tops = self.energies[:, : self.occupied].max(0)
        below = min(int((tops >= tops[-1] - VALENCE_DEPTH).sum()), occupied)
        converged = self.empty - max(2, int(np.ceil(UNCONVERGED_SHARE * self.empty)))
        above = min(max(converged, 1), count - occupied)
        bands = np.full((len(self.kpoints), count), np.nan)
        bands[:, occupied - below : occupied + above] = self.energies[
            :, self.occupied - below : self.occupied + above
        ]
        return bands
