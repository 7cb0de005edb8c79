"""The default basis, pseudopotential, cutoff and k-spacing. See docs/methods/engine.md."""

import json
from collections.abc import Iterable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np
from ase.units import Hartree

from deltaks.crystals.oxidation import ANIONS
from deltaks.engine.basis.radial import WAVE_STEP, WAVES
from deltaks.engine.basis.species import Species, basis_shells
from deltaks.errors import InputError

BASIS = "deltaks-dzp"
OTHER_BASIS = "gth-dzvp-molopt-sr"  # for a cell of metals alone
PSEUDO = "gth-pbe"
BASIS_FILE = Path(__file__).parent / "engine" / "basis" / "basis.json"
SOFTER = {"Na": "gth-pbe-q1", "Mg": "gth-pbe-q2"}
TAIL = 1e-3  # the share of its norm that a default basis function loses when it is given a finite range
# fmt: off
CUTOFFS = {
    "H": 90.0, "C": 110.0, "N": 170.0, "Na": 42.0, "K": 90.0, "Rb": 70.0, "Cs": 42.0, "Ge": 55.0, "Sn": 42.0,
    "Pb": 42.0, "Ag": 100.0, "In": 135.0, "Sb": 42.0, "Bi": 42.0, "Cl": 68.0, "Br": 52.0, "I": 42.0,
    "O": 245.0, "F": 320.0, "S": 70.0, "Se": 60.0, "Te": 45.0, "P": 50.0, "As": 45.0, "Si": 45.0, "Al": 45.0,
    "Mg": 70.0, "Li": 100.0, "Cu": 270.0, "Zn": 300.0, "Ga": 330.0, "Cd": 125.0, "Au": 75.0, "Hg": 75.0,
    "Tl": 75.0, "Ca": 140.0, "Sr": 170.0, "Ba": 130.0, "La": 200.0, "Sc": 225.0, "Y": 165.0, "Ti": 245.0,
    "Zr": 170.0, "Hf": 130.0, "V": 255.0, "Nb": 100.0, "Ta": 125.0, "Cr": 300.0, "Mo": 115.0, "W": 130.0,
    "Mn": 310.0, "Re": 130.0, "Fe": 320.0, "Ru": 125.0, "Os": 135.0, "Co": 335.0, "Rh": 130.0, "Ir": 140.0,
    "Ni": 370.0, "Pd": 135.0, "Pt": 160.0,
}
KSPACINGS = {
    "H": 0.25, "C": 0.25, "N": 0.25, "Na": 0.25, "K": 0.25, "Rb": 0.25, "Cs": 0.25, "Ge": 0.14, "Sn": 0.165,
    "Pb": 0.19, "Ag": 0.2, "In": 0.2, "Sb": 0.2, "Bi": 0.2, "Cl": 0.25, "Br": 0.165, "I": 0.15,
    "S": 0.22, "Se": 0.2, "Te": 0.17, "P": 0.2, "As": 0.17, "Si": 0.2,
    **dict.fromkeys(["Cu", "Zn", "Ga", "Cd", "Au", "Hg", "Tl"], 0.2),
}
# fmt: on
LEAST_CUTOFF, LEAST_CUTOFF_SHARE = 800 / Hartree, 0.6  # that a user may ask for; the second is of the default
SMEARING = 0.05  # eV, where bands may be partly filled
FIRST_ELEMENTS = set(list(CUTOFFS)[:17])  # those of the halide perovskites
NON_METALS = {"H", "C", "N", "O", "F", "Si", "P", "S", "Cl", "Ge", "As", "Se", "Br", "Te", "I"}
USUAL_KSPACING, METAL_KSPACING = 0.25, 0.14
WIDE_GAP_KSPACING = 0.27  # for oxides and fluorides
NARROW_GAP_KSPACING = 0.125  # for the iodides of tin and germanium


@cache
def _table() -> dict[str, list[Any]]:
    return json.loads(BASIS_FILE.read_bytes())


def check_elements(symbols: set[str]) -> None:
    if others := sorted(symbols - _table().keys()):
        raise InputError(
            f"there is no checked default basis for {', '.join(others)}: "
            f"name one of PySCF's, such as basis '{OTHER_BASIS}', and check the result"
        )


def basis_name(symbols: Iterable[str]) -> str:
    """The compact basis is fitted to ions. A metal needs diffuse functions, which only that of sodium has."""
    present = set(symbols)
    check_elements(present)
    return OTHER_BASIS if present.isdisjoint(NON_METALS) and present != {"Na"} else BASIS


def default_basis(symbols: Iterable[str]) -> dict[str, Any]:
    """The default basis of these elements, as PySCF's `Cell.basis` takes it."""
    check_elements(present := set(symbols))
    return {symbol: _table()[symbol] for symbol in sorted(present)}


def default_pseudo(symbols: Iterable[str]) -> dict[str, str]:
    """PySCF's gth-pbe, except that its semicore shells of Na and Mg are too hard for any affordable mesh."""
    return {symbol: SOFTER.get(symbol, PSEUDO) for symbol in symbols}


def has_default_basis(species: Species) -> bool:
    exponents = {primitive[0] for shell in _table().get(species.symbol, []) for primitive in shell[1:]}
    return exponents == {exponent for function in species.basis for exponent in function.exponents}


def default_cutoff(species: Species) -> float:
    """The density mesh's cutoff for one species, in hartree."""
    if has_default_basis(species):
        return CUTOFFS[species.symbol]
    return cutoff_from_spectra(species)


def cutoff_from_spectra(species: Species) -> float:
    """Three times the kinetic energy past which 10⁻⁴ of the free atom's electrons lie."""
    spectra = basis_shells((species,), 1e-4).spectra
    shares = sum(n * (f[0, 0].numpy() * WAVES) ** 2 for n, f in zip(species.electrons, spectra, strict=False))
    beyond = np.cumsum(np.flip(shares))[::-1] * WAVE_STEP * 2 / np.pi
    return max(min(CUTOFFS.values()), 1.5 * float(WAVES[np.count_nonzero(beyond > 1e-4) - 1]) ** 2)


def check_cutoff(cutoff: float, species: Iterable[Species]) -> None:
    """Refuses a mesh so coarse that it would pull on the atoms."""
    hardest = max(species, key=default_cutoff)
    if cutoff < (least := max(LEAST_CUTOFF, LEAST_CUTOFF_SHARE * default_cutoff(hardest))):
        raise InputError(
            f"a cutoff of {cutoff * Hartree:.0f} eV is too low for {hardest.symbol}, which needs at least "
            f"{np.ceil(least * Hartree - 1e-9):.0f}: it is the density's cutoff, four times a plane-wave "
            "code's (VASP's ENCUT). Leave it unset for a converged one"
        )


def is_often_a_metal(symbols: set[str]) -> bool:
    """PBE leaves no gap in a third of the perovskites beyond the halides."""
    return not (symbols <= FIRST_ELEMENTS or symbols.isdisjoint(ANIONS))


def default_kspacing(symbols: Iterable[str]) -> float:
    """In 1/Å. Elements that narrow the gap sharpen the band edges, and need a denser mesh."""
    present = set(symbols)
    if "I" in present and present & {"Sn", "Ge"}:
        return NARROW_GAP_KSPACING
    anions = (present & NON_METALS) - {"H", "C", "N", "Si", "Ge", "P"}
    if anions and anions <= {"O", "F"}:
        return WIDE_GAP_KSPACING
    usual = METAL_KSPACING if present.isdisjoint(NON_METALS) else USUAL_KSPACING
    return min(KSPACINGS.get(symbol, usual if symbol in CUTOFFS else METAL_KSPACING) for symbol in present)
