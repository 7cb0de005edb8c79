"""Phonons by finite displacements, through ASE. Cubic CsPbBr3 has imaginary ones at M and R: its tilts."""

from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
from ase import Atoms
from ase.phonons import Phonons

from deltaks.calculators import DeltaKS
from deltaks.workflows import build, relax

POINTS = {"Γ": (0, 0, 0), "X": (0.5, 0, 0), "M": (0.5, 0.5, 0), "R": (0.5, 0.5, 0.5)}


def main(atoms: Atoms, repeat: int = 2, **parameters: Any) -> np.ndarray:
    """Energies in meV at the POINTS, which are exact for an even `repeat`. Imaginary ones are negative."""
    calculator = DeltaKS(dispersion="d3", **parameters)
    with TemporaryDirectory() as folder:
        phonons = Phonons(
            atoms, calculator, supercell=(repeat,) * 3, name=folder, use_mean_minimum_images=True
        )
        phonons.run()
        phonons.read()
    energies = 1e3 * phonons.band_structure(np.array(list(POINTS.values())), verbose=False)
    for name, row in zip(POINTS, energies, strict=True):
        print(name, *row.round(1), "meV")
    return energies


if __name__ == "__main__":
    main(relax(build("CsPbBr3"), cell=True).atoms)
