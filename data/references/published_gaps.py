"""What is left between our gaps and published HSE06: one correction, and an interval.

It uses the ammonium halides of Kim, Huan, Krishnan and Ramprasad, Sci. Data 4, 170057 (2017), and leaves
their compounds of MA and FA for testing.
"""

from dataclasses import replace
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.io import read
from ase.units import Hartree
from comparison import level_slopes

from deltaks.calculators import DeltaKS
from deltaks.conformal import quantile
from deltaks.corrections import COUPLINGS, Corrections
from deltaks.methods import HSE06

METALS, HALIDES = ("Ge", "Sn", "Pb"), ("Cl", "Br", "I")
HALIDES_SHARE = 0.25  # about the one that moves the levels least: the gap follows theirs 0.6 times as much
P_COUPLING = 1 + COUPLINGS.index((1, 0))  # the band edges are made of their p orbitals


def ammonium_halides(data: Path) -> list[Atoms]:
    """Of each compound, the cells with the narrowest and the widest gap."""
    compounds: dict[str, list[Atoms]] = {}
    for atoms in sorted(read(data / "gaps" / "kim_hoip.extxyz.gz", ":"), key=lambda a: a.info["gap_gga"]):
        if atoms.info["label"].startswith("Ammonium") and "F" not in atoms.symbols:
            compounds.setdefault(atoms.info["label"], []).append(atoms)
    return [cells[end] for _, cells in sorted(compounds.items()) for end in (0, -1)]


def gap_equation(atoms: Atoms, corrections: Corrections) -> list[float]:
    """What Δ-KS's gap lacks, and how it follows the p couplings of the metal and of the halide."""
    calculator = DeltaKS(
        kspacing=0.27, cutoff=3250, tolerance=1e-3, extrapolate=True, corrections=corrections
    )
    missing = (atoms.info["gap_hse06"] - calculator.get_property("band_gap", atoms)) / Hartree
    solved = calculator.calculation
    edges, top = (
        np.array([solved.edges.valence.kpoint, solved.edges.conduction.kpoint]),
        solved.crystal.occupied,
    )
    levels = level_slopes(solved, edges, slice(top - 1, top + 1))[..., P_COUPLING]
    slopes = dict(
        zip((species.symbol for species in solved.crystal.species), levels[1, 1] - levels[0, 0], strict=True)
    )
    return [missing, *(slopes.get(symbol, 0.0) for symbol in METALS + HALIDES)]


def with_published_gaps(start: Corrections, equations: np.ndarray) -> Corrections:
    """Opens the gaps by the mean that they lack: one number, shared between the two band edges."""
    missing, slopes, core = equations[:, 0], equations[:, 1:], dict(start.core_exchange)
    shares = np.repeat([1 - HALIDES_SHARE, HALIDES_SHARE], [len(METALS), len(HALIDES)])
    changes = missing.mean() * shares * np.count_nonzero(slopes, 0) / slopes.sum(0)
    for symbol, change in zip(METALS + HALIDES, changes / HSE06.core_exchange, strict=True):
        core[symbol] = (core[symbol] + change * np.eye(len(core[symbol]))[P_COUPLING]).round(5).tolist()
    print(f"Gaps with Ge, Sn or Pb are opened by {missing.mean() * Hartree:.3f} eV")
    # These cells hold few of the elements, so the error of PBE's gaps on all of them stays in the interval.
    error = np.hypot(start.gap_error, quantile(np.abs(missing - slopes @ changes)))
    return replace(start, core_exchange=core, gap_error=round(error, 7))
