"""Whether a run with two spin channels came out as a closed shell."""

import numpy as np
from numpy.typing import ArrayLike

from deltaks.errors import InputError
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.frames import SPIN_POLARISED, Frame

SMALLEST_MOMENT = 0.01  # bohr magnetons
MOST_SPLITTING = 0.02  # eV between the channels; an unconverged remnant of the first guess gives a few meV


def check_moments(moments: ArrayLike, most: float = SMALLEST_MOMENT) -> None:
    if (largest := np.abs(np.asarray(moments, float)).max(initial=0)) > most:
        raise InputError(f"{SPIN_POLARISED} (a moment of {largest:.3g} μB)")


def paired(kpoints: np.ndarray, energies: np.ndarray, electrons: np.ndarray, occupied: int) -> Bands:
    """The bands of one or two channels, from (spin, k, band) arrays. `electrons` includes the k weights."""
    energies = np.sort(energies)
    # The higher empty bands are left unconverged, and differ for that reason alone.
    if (splitting := np.ptp(energies[..., : occupied + 1], axis=0).max()) > MOST_SPLITTING:
        raise InputError(f"{SPIN_POLARISED} (its channels differ by {splitting:.2f} eV)")
    return Bands(kpoints, energies.mean(0), occupied, float(np.abs(electrons[..., occupied:]).sum()))


def refuse_magnetic_run(steps: list[Frame]) -> None:
    """A run that has moments in some steps, and no usable step, is refused as a whole."""
    magnetic = [step.refusal for step in steps if "spin-polarised" in step.refusal]
    if magnetic and all(step.refusal for step in steps):
        raise InputError(magnetic[-1])
