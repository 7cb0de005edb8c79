"""The calculator's parameters as workflows take them, and the files that record them."""

import hashlib
import json
from typing import Any

import numpy as np
from ase import Atoms

from deltaks.calculators import DeltaKS
from deltaks.crystals.oxidation import starting_moments
from deltaks.io.files import to_json
from deltaks.problem import Options
from deltaks.settings import Settings


def parameters_for(atoms: Atoms, given: dict[str, Any], **defaults: Any) -> dict[str, Any]:
    """Those `given`, over those of the atoms' own DeltaKS calculator, over a workflow's `defaults`."""
    own = dict(atoms.calc.parameters) if isinstance(atoms.calc, DeltaKS) else {}
    return defaults | own | given


def solved(atoms: Atoms, given: dict[str, Any]) -> DeltaKS:
    """A calculator with the SCF of `atoms`: their own, if nothing else is asked for."""
    own = isinstance(atoms.calc, DeltaKS) and not given
    calculator = atoms.calc if own else DeltaKS(**parameters_for(atoms, given))
    calculator.get_potential_energy(atoms)
    return calculator


def record(parameters: dict[str, Any]) -> dict[str, Any]:
    """What produced a result, as JSON. A model stands as the hash of its weights."""
    options = DeltaKS(**parameters).settings.options()
    stated = {name: value for name, value in parameters.items() if name not in ("device", "progress")}
    stated = {name: value for name, value in stated.items() if value is not getattr(Settings, name)}
    return json.loads(to_json(stated | resolved(options)))


def resolved(options: Options) -> dict[str, Any]:
    """The method as it is run, whatever was left to the defaults."""
    stated: dict[str, Any] = {
        "method": options.method.name,
        "dispersion": options.dispersion,
        "soc": options.soc,
    }
    if options.corrections is not None:
        stated["corrections"] = options.corrections.edition
    if options.model is not None:
        stated["model"] = options.model.digest()
    return stated


def electronic_state(atoms: Atoms) -> list[Any]:
    """The initial moments and the net charge, unless the atoms would have the same state without them."""
    moments, charge = atoms.get_initial_magnetic_moments(), float(atoms.get_initial_charges().sum())
    quenched = atoms.has("initial_magmoms") and starting_moments(atoms.get_chemical_symbols()).any()
    if moments.any() or quenched or round(charge, 1):
        return [moments.round(6) + 0.0, round(charge, 6) + 0.0]
    return []


def job_key(atoms: Atoms, *choices: Any) -> str:
    """Tells a job that was interrupted from another one that uses the same file."""
    numbers = [np.round(array, 6) + 0.0 for array in (atoms.numbers, atoms.positions, atoms.cell[:])]
    held = [constraint.todict() for constraint in atoms.constraints]
    text = to_json([numbers, held, [*choices, *electronic_state(atoms)]], sort_keys=True)
    return hashlib.sha256(text.encode()).hexdigest()[:16]
