"""What VASP's parameters mean for a label, whether they come from an OUTCAR or from vasprun.xml."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from deltaks.errors import InputError
from deltaks.training.foreign import frames
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.functionals import functional

Parameters = Mapping[str, Any]
GGAS = {"PE": "PBE", "PS": "PBEsol", "RP": "RPBE", "RE": "revPBE", "91": "PW91", "CA": "LDA", "B3": "B3LYP"}
POTCAR_GGAS = {"PAW_PBE": "PE", "PAW_GGA": "91", "PAW": "CA"}  # VASP's choice when GGA is not set
DISPERSIONS = {1: "D2", 10: "D2", 11: "D3", 12: "D3(BJ)", 13: "D4", 2: "TS", 20: "TS", 202: "MBD"}
SWITCHES = {
    "LDAU": "U",
    "LUSE_VDW": "vdW-DF",
    "LMODELHF": "LMODELHF",
    "LRHFCALC": "LRHFCALC",
    "LTHOMAS": "LTHOMAS",
}
FIXED_DENSITY = "it is a band run at a fixed density (ICHARG ≥ 10), so only its bands are read"


def occupied_bands(parameters: Parameters, neutral: float) -> int:
    """Raises for a run that is not a neutral closed shell without external fields."""
    if parameters.get("LSORBIT") or parameters.get("LNONCOLLINEAR"):
        raise InputError(frames.SPIN_ORBIT)
    if parameters["ISPIN"] != 1:
        raise InputError(f"{frames.SPIN_POLARISED} (ISPIN = 2)")
    if parameters.get("EFIELD") or parameters.get("LSOL"):
        raise InputError("it has an electric field or a solvent (EFIELD, LSOL), which our PBE would lack")
    return frames.filled_bands(parameters["NELECT"], neutral)


def bands_of(
    kpoints: np.ndarray, weights: np.ndarray, energies: np.ndarray, electrons: np.ndarray, occupied: int
) -> Bands:
    """`electrons` is the occupation of each (k, band), from 0 to 2."""
    promoted = np.average(np.abs(electrons[:, occupied:]).sum(1), weights=weights if weights.any() else None)
    return Bands(kpoints, np.sort(energies), occupied, float(promoted))


def run_of(parameters: Parameters, potcars: Sequence[str], steps: list[Frame], notes: list[str]) -> Run:
    if parameters.get("ICHARG", 0) >= 10:
        # Its occupations follow from the points of a band path, and did not make the density.
        notes = [*notes, FIXED_DENSITY]
        steps = [
            Frame(s.index, s.atoms, bands=s.bands and replace(s.bands, promoted=0), refusal=s.refusal)
            for s in steps
        ]
    titles = ", ".join(sorted({" ".join(title.split()) for title in potcars}))
    source = f"VASP, ENCUT {parameters['ENCUT']:g}{', LASPH' if parameters.get('LASPH') else ''}, {titles}"
    return Run(source, _target(parameters, potcars[0].split()[0]), steps, tuple(notes))


def _target(parameters: Parameters, potcar: str) -> str | None:
    gga = str(parameters.get("GGA", "--")).upper().split()[0]
    gga = POTCAR_GGAS.get(potcar, potcar) if gga == "--" else gga
    meta = parameters.get("METAGGA")
    if meta is True:  # switched on, under no name
        return None
    named = meta and str(meta).upper() not in ("--", "NONE")
    semilocal = str(meta) if named else GGAS.get(gga, f"GGA={gga}")
    additions = [name for tag, name in SWITCHES.items() if parameters.get(tag)]
    if dispersion := int(parameters.get("IVDW", 0)):
        additions.append(DISPERSIONS.get(dispersion, f"IVDW={dispersion}"))
    exact = parameters["AEXX"] if parameters.get("LHFCALC") else 0
    return functional(semilocal, exact, parameters.get("HFSCREEN", 0), additions)
