"""From ASE's initial charges and moments, and the calculator's parameters, to a cell's `Electrons`."""

import numpy as np
from ase import Atoms

from deltaks.crystals.oxidation import ANIONS, oxidation_states, starting_moments
from deltaks.engine.electrons import CLOSED_SHELLS, MOST_CARRIERS, Electrons
from deltaks.errors import InputError

ROUNDED_CHARGE = 0.05  # this close to a whole number, a sum of partial charges is off by their rounding
LARGEST_MOMENT = 10.0  # μB; no atom's shell holds more
SEED = 0.1  # μB an atom, where spin is asked for and no shell is open


def net_charge(atoms: Atoms) -> float:
    if not np.isfinite(total := float(atoms.get_initial_charges().sum())):
        raise InputError("an initial charge is not a number")
    return float(round(total)) if abs(total - round(total)) <= ROUNDED_CHARGE else total


def given_moments(atoms: Atoms) -> np.ndarray:
    """Vectors along one axis count by their component along it."""
    moments = atoms.get_initial_magnetic_moments()
    if not (np.abs(moments) <= LARGEST_MOMENT).all():
        raise InputError(
            f"an initial moment must be a number from -{LARGEST_MOMENT:g} to {LARGEST_MOMENT:g} μB"
        )
    if moments.ndim == 1:
        return moments
    axis = np.linalg.svd(moments)[2][0]
    along = moments @ (axis * np.sign(axis[np.abs(axis).argmax()]))
    if not np.allclose(np.abs(along), np.linalg.norm(moments, axis=1), atol=1e-3):
        raise InputError("the initial moments are not collinear: give them along one axis")
    return along


def electrons_of(
    atoms: Atoms, charge: float | None = None, spinpol: bool | None = None, smeared: bool = False
) -> Electrons:
    """Initial moments set the order. Without any, open shells start parallel.

    An odd number of electrons needs no spin in a metal, if it is `smeared`.
    """
    symbols, given = atoms.get_chemical_symbols(), given_moments(atoms)
    charge, is_salt = net_charge(atoms) if charge is None else float(charge), not ANIONS.isdisjoint(symbols)
    spare = oxidation_states(symbols, charge)[1] if is_salt else 0.0
    doped = bool(charge) or 0 < abs(spare) <= MOST_CARRIERS * len(atoms)
    odd, guess = bool((atoms.numbers.sum() - charge) % 2), starting_moments(symbols, charge)
    lone = odd and np.isclose(guess.sum(), 1)

    def starting_from(moments: np.ndarray | None, origin: str) -> Electrons:
        if moments is None:
            return Electrons(charge, partly_filled=doped, origin=origin)
        return Electrons(charge, tuple(moments.tolist()), partly_filled=True, origin=origin)

    if spinpol is not None and not spinpol:
        return starting_from(None, "spinpol is off")
    if given.any():
        return starting_from(given, "the initial moments")
    if not spinpol:
        if not guess.any() or (lone and smeared and not is_salt):
            return starting_from(None, CLOSED_SHELLS)
        if atoms.has("initial_magmoms") and (smeared or not odd):
            return starting_from(None, "the initial moments are zero")
    if not guess.any():
        return starting_from(guess + SEED, "small parallel moments")
    return starting_from(guess, "one unpaired electron" if lone else "parallel moments in the open d shells")
