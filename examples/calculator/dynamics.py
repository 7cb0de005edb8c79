"""NVE dynamics of CsPbI3, with the gap along the trajectory."""

from typing import Any

import numpy as np
from ase import units
from ase.md.verlet import VelocityVerlet

from deltaks.calculators import DeltaKS
from deltaks.workflows import build

TIME_STEP, TEMPERATURE = 10.0, 600.0  # fs; K, of which half goes into potential energy


def main(steps: int = 100, **parameters: Any) -> np.ndarray:
    """Rows of time (fs), total energy (eV an atom) and gap (eV)."""
    atoms, rows = build("CsPbI3"), []
    spread = np.sqrt(atoms.get_masses() * units.kB * TEMPERATURE)[:, None]
    momenta = np.random.default_rng(0).normal(size=(len(atoms), 3)) * spread
    atoms.set_momenta(momenta - momenta.mean(0))
    atoms.calc = DeltaKS(dispersion="d3", **parameters)
    for step, _ in enumerate(VelocityVerlet(atoms, TIME_STEP * units.fs).irun(steps)):
        gap = atoms.calc.get_property("band_gap", atoms)
        rows.append((step * TIME_STEP, atoms.get_total_energy() / len(atoms), gap))
        print("{:6.0f} fs  {:.5f} eV/atom  gap {:.3f} eV".format(*rows[-1]))
    return np.array(rows)


if __name__ == "__main__":
    main()
