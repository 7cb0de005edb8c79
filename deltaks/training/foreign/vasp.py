"""What VASP's parameters mean for a label, whether they come from an OUTCAR or from vasprun.xml."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from ase.data import atomic_numbers

from deltaks.errors import InputError
from deltaks.training.foreign import frames, spin
from deltaks.training.foreign.bands import Bands
from deltaks.training.foreign.frames import Frame, Run
from deltaks.training.foreign.vasp_functionals import Parameters, target_of

POTCAR_FUNCTIONALS = {"PAW_PBE": "PBE", "PAW_GGA": "PW91", "PAW": "LDA"}
LEXCH_FUNCTIONALS = {2: "LDA", 7: "PW91", 8: "PBE", 9: "RPBE", 14: "PBEsol"}
# Ti to Cu, Nb to Pd, Ce to Yb, Ta to Pt, and the actinides
OPEN_SHELLS = {*range(22, 30), *range(41, 47), *range(58, 71), *range(73, 79), *range(91, 104)}
FIXED_DENSITY = "it is a band run at a fixed density (ICHARG ≥ 10), so only its bands are read"
EMPTY = "it is empty: it is truncated, or the run never started"
NO_STEP = "it has no finished ionic step: it is truncated, or the run was killed"
NO_DFT_STEP = "the run ended without an ionic step of DFT, as GW, optics and force-field runs do"


def occupied_bands(parameters: Parameters, neutral: float) -> int:
    """Raises for a run that is not neutral, collinear and without external fields."""
    if parameters.get("LSORBIT") or parameters.get("LNONCOLLINEAR"):
        raise InputError(frames.SPIN_ORBIT)
    if parameters.get("EFIELD") or parameters.get("LSOL"):
        raise InputError("it has an electric field or a solvent (EFIELD, LSOL), which our PBE would lack")
    if parameters["ISPIN"] == 2 and parameters.get("NUPDOWN", 0) > 0:
        raise InputError(f"{frames.SPIN_POLARISED} (NUPDOWN = {parameters['NUPDOWN']:g})")
    return frames.filled_bands(parameters["NELECT"], neutral)


def bands_of(kpoints: np.ndarray, energies: np.ndarray, electrons: np.ndarray, occupied: int) -> Bands:
    """`kpoints` end in their weights. The others are (spin, k, band): two electrons fill a band in all."""
    weights = kpoints[:, 3] if kpoints[:, 3].any() else np.ones(len(kpoints))
    return spin.paired(kpoints[:, :3], energies, electrons * weights[:, None] / weights.sum(), occupied)


def check_local_moments(
    moments: np.ndarray | None, initial: Sequence[float] | None, symbols: Sequence[str]
) -> None:
    """An antiferromagnet has no total moment, and may have the same bands in both channels.

    Without the atoms' `moments`, the `initial` ones or else the elements tell whether it could be one.
    """
    if moments is not None:
        spin.check_moments(moments)
        return
    if initial is None:
        possible = sum(atomic_numbers[symbol] in OPEN_SHELLS for symbol in symbols) > 1
    else:
        possible = min(initial) < 0 < max(initial)
    if possible:
        raise InputError(
            "it may be spin-polarised as an antiferromagnet, and it has no moments of the atoms to rule "
            "that out: run it with LORBIT = 11 or ISPIN = 1"
        )


def run_of(parameters: Parameters, potcars: Sequence[str], steps: list[Frame], notes: list[str]) -> Run:
    spin.refuse_magnetic_run(steps)
    if parameters.get("ICHARG", 0) >= 10:
        # Its occupations follow from the points of a band path, and did not make the density.
        notes = [*notes, FIXED_DENSITY]
        steps = [
            Frame(s.index, s.atoms, bands=s.bands and replace(s.bands, promoted=0), refusal=s.refusal)
            for s in steps
        ]
    titles = ", ".join(sorted({" ".join(title.split()) for title in potcars}))
    source = f"VASP, ENCUT {parameters['ENCUT']:g}{', LASPH' if parameters.get('LASPH') else ''}, {titles}"
    return Run(source, target_of(parameters, _default_functional(parameters, potcars)), steps, tuple(notes))


def _default_functional(parameters: Parameters, potcars: Sequence[str]) -> str | None:
    """What VASP runs when no tag names a functional."""
    # The titles of GW potentials begin with a bare PAW in the PBE set too.
    families = {title.split()[0] for title in potcars if "_GW" not in title or "PAW_" in title}
    if len(families) == 1 and (name := POTCAR_FUNCTIONALS.get(families.pop())):
        return name
    return LEXCH_FUNCTIONALS.get(parameters.get("LEXCH", 0))
