"""The density of states: total, and by atom and orbital."""

import math
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.units import Bohr, Hartree
from scipy import sparse
from scipy.ndimage import gaussian_filter1d

from deltaks.bands import character
from deltaks.bands.spectrum import WINDOW
from deltaks.engine.lattice.kpoints import spaced
from deltaks.errors import InputError
from deltaks.limits import MOST_KPOINTS
from deltaks.workflows.parameters import solved
from deltaks.workflows.properties.band_structure import SPINS, edge_summary

STEP = 0.01  # eV
OFFSETS = np.array([-3, -1, 1, 3]) / 8  # in mesh steps: the bands are interpolated to 64 points around each
ORBITALS = "s px py pz dxy dyz dz2 dxz dx2_y2 f_3 f_2 f_1 f0 f1 f2 f3".split()  # noqa: SIM905 (PySCF's order)


@dataclass(frozen=True, eq=False)
class Dos:
    """In states per eV and cell, both spins. `zero` is the valence band's top, or else the Fermi level."""

    atoms: Atoms
    energies: np.ndarray
    # (spin, energy, atom, orbital), in the order of ORBITALS. One spin stands for both in a closed shell.
    by_spin: np.ndarray
    zero: float
    fermi_level: float
    summary: dict[str, Any]

    @property
    def projected(self) -> np.ndarray:
        """(energy, atom, orbital)."""
        return self.by_spin.sum(0)

    @property
    def spins(self) -> dict[str, Dos]:
        """The density of "up" and of "down" alone. Empty without spin, or with spin-orbit coupling."""
        if len(self.by_spin) == 1:
            return {}
        return {name: replace(self, by_spin=own[None]) for name, own in zip(SPINS, self.by_spin, strict=True)}

    @property
    def total(self) -> np.ndarray:
        return self.projected.sum((1, 2))

    @property
    def by_element(self) -> dict[str, np.ndarray]:
        return character.by_element(self.atoms, self.projected)

    @property
    def by_orbital(self) -> dict[str, np.ndarray]:
        """With keys such as "Pb p"."""
        return character.by_orbital(self.atoms, self.projected)

    def main_orbitals(self, count: int) -> list[str]:
        return character.main_orbitals(self.by_orbital, self.energies - self.zero, self.summary["band_gap"])[
            :count
        ]

    def to_pymatgen(self) -> Any:
        """A `CompleteDos`."""
        from pymatgen.electronic_structure import core, dos
        from pymatgen.io.ase import AseAtomsAdaptor

        structure = AseAtomsAdaptor.get_structure(self.atoms)

        def by_spin(parts: np.ndarray) -> dict[Any, np.ndarray]:
            return dict(zip((core.Spin.up, core.Spin.down), parts, strict=False))

        projected: dict[Any, Any] = {
            site: {core.Orbital[name]: by_spin(part) for name, part in zip(ORBITALS, parts, strict=False)}
            for site, parts in zip(structure, self.by_spin.round(6).transpose(2, 3, 0, 1), strict=True)
        }
        total = dos.Dos(self.fermi_level, self.energies, by_spin(self.by_spin.sum((2, 3))))
        return dos.CompleteDos(structure, total, projected)

    def write(self, stem: Path) -> None:
        """A table, with energies from `zero`, and pymatgen's object."""
        columns = (
            {"energy": self.energies - self.zero, "total": self.total} | self.by_element | self.by_orbital
        )
        for spin, own in self.spins.items():
            parts = {"total": own.total} | own.by_element | own.by_orbital
            columns |= {f"{name} {spin}": part for name, part in parts.items()}
        table = np.column_stack(list(columns.values()))
        np.savetxt(f"{stem}.csv", table, "%.5f", ",", header=",".join(columns), comments="")
        Path(f"{stem}.pymatgen.json").write_text(self.to_pymatgen().to_json(), encoding="utf-8")


def _histogram(levels: np.ndarray, own: np.ndarray, bins: int) -> Any:
    """(bin, irreducible k × band): the share of the zone where each state's band falls in each bin.

    `levels` (irreducible k, band) are in bins. Linear interpolation puts no state into the gap.
    """
    states = (own[..., None] * levels.shape[1] + np.arange(levels.shape[1])).ravel()
    counts, mesh = sparse.csr_array((bins, levels.size)), levels[own].astype(np.float32)

    def moved(values: np.ndarray, axis: int, offset: float) -> np.ndarray:
        return values + abs(offset) * (np.roll(values, -int(np.sign(offset)), axis) - values)

    for first, second in product(OFFSETS, OFFSETS):
        plane = moved(moved(mesh, 0, first), 1, second)
        rows = np.rint([moved(plane, 2, third) for third in OFFSETS]).astype(np.int32).ravel()
        inside, columns = rows < bins, np.tile(states, len(OFFSETS))
        counts += sparse.coo_array((np.ones(inside.sum()), (rows[inside], columns[inside])), counts.shape)
    return counts / (own.size * len(OFFSETS) ** 3)


def dos(atoms: Atoms, width: float = 0.05, spacing: float = 0.1, **parameters: Any) -> Dos:
    """On a k-mesh of `spacing` in 1/Å, broadened by a Gaussian whose standard deviation is `width` in eV."""
    if not (0 <= width <= 2 and 0 < spacing < math.inf):
        raise InputError("the width must be from 0 to 2 eV, and the spacing a positive number")
    calculator = solved(atoms, parameters)
    spectrum, (zero, summary) = calculator.calculation.spectrum, edge_summary(calculator)
    # An even mesh holds the zone's corners, where the edges usually are.
    shape = 2 * spaced(spectrum.system.geometry.numpy()[0] * Bohr, 2 * spacing)
    if shape.prod(dtype=float) > MOST_KPOINTS:
        raise InputError(f"a spacing of {spacing:g} 1/Å takes more than {MOST_KPOINTS:,} k-points")
    channels = [character.characters(solver, shape, spectrum.count) for solver in spectrum.solvers]
    bands = np.array([spectrum.shifted(own[0], n) for n, own in enumerate(channels)]) * Hartree
    top, margin = (summary["cbm"] or zero) + WINDOW * Hartree, 0.5 + 4 * width
    energies = zero + STEP * np.arange((bands.min() - margin - zero) // STEP, (top + margin - zero) // STEP)
    kept, by_spin = energies <= top, []
    for levels, (_, shares, own) in zip(bands, channels, strict=True):
        counts = _histogram((levels - energies[0]) / STEP, own.reshape(shape), len(energies))
        projected = counts.astype(np.float32) @ shares.reshape(levels.size, -1) * (spectrum.capacity / STEP)
        projected = gaussian_filter1d(projected.astype(float), max(width, STEP / 100) / STEP, axis=0)
        by_spin.append(projected[kept].reshape(-1, *shares.shape[2:]))
    summary |= {"width": width, "kpoints": int(shape.prod())}
    return Dos(atoms.copy(), energies[kept], np.array(by_spin), zero, summary["fermi_level"], summary)
