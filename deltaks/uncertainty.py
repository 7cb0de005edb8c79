"""How far a Δ-KS gap and forces may be from HSE06's: half-widths of 90% intervals, in atomic units.

They join the model's error against its labels with that of our own HSE06 against other codes' (`outside`).
"""

import numpy as np
import torch
from torch import Tensor

from deltaks.calculation import Calculation
from deltaks.corrections import Corrections
from deltaks.engine.scf.eigensolver import Eigensolver
from deltaks.errors import InputError
from deltaks.model.uncertainty import Uncertainty
from deltaks.terms.delta import ElectronicDelta


def projected_states(
    calculation: Calculation, kpoints: np.ndarray, count: int | None, channel: int = 0
) -> tuple[Tensor, Tensor]:
    """Energies (k, band) and ⟨projector | orbital⟩ (atom, projector, k, band), at the user's k-points."""
    kpoints, projection = calculation.crystal.to_engine(kpoints), calculation.term(ElectronicDelta).projection
    states, found = (
        Eigensolver(calculation.system, kpoints).states(calculation.solution.hamiltonian[channel], count),
        {},
    )
    for batch, _, energies, orbitals in states:
        for k, levels, vectors in zip(batch, energies, orbitals, strict=True):
            found[k] = levels[:count], projection.of_orbitals(kpoints[k], vectors)
    levels, projections = zip(*(found[k] for k in range(len(kpoints))), strict=True)
    return torch.stack(levels), torch.stack(projections, 2)


def level_slopes(calculation: Calculation, left: Tensor, right: Tensor, channel: int = 0) -> Tensor:
    """(atom, column, feature): how Re⟨left | V_δ | right⟩ depends on each atom's weights."""
    term = calculation.term(ElectronicDelta)
    density = calculation.solution.fields[term][channel].float()
    parts = zip((left.real, left.imag), (right.real, right.imag), strict=True)
    real, imaginary = (
        term.model.electronic.slopes(density, u.contiguous(), v.contiguous()) for u, v in parts
    )
    return real + imaginary


def is_calibrated(calculation: Calculation) -> bool:
    return calculation.options.model is not None and calculation.options.model.uncertainty is not None


def _calibration(calculation: Calculation) -> Uncertainty:
    model = calculation.options.model
    if model is None or model.uncertainty is None:
        raise InputError("only method 'delta' with a calibrated model gives an uncertainty")
    return model.uncertainty


def reaches_other_codes(calculation: Calculation) -> bool:
    """Whether the intervals are distances from another code's result, and not only from our own."""
    return _learned_from_other_codes(calculation) or bool(calculation.corrections_edition)


def _learned_from_other_codes(calculation: Calculation) -> bool:
    model = calculation.options.model
    return model is not None and not model.description.training.get("source", "deltaks").startswith("deltaks")


def _engine_errors(calculation: Calculation) -> Corrections | None:
    """The corrections, if they hold an error that the model's labels did not show."""
    counted = calculation.corrections_edition and not _learned_from_other_codes(calculation)
    return calculation.options.corrections if counted else None


def gap_uncertainty(calculation: Calculation, outside: bool = True) -> float:
    calibration, edges, slopes = _calibration(calculation), calculation.edges, []
    for above, edge in enumerate((edges.valence, edges.conduction)):
        count = calculation.scalar.filled[edge.channel] + above
        state = projected_states(calculation, edge.kpoint[None], count, edge.channel)[1][..., -1]
        slopes.append(level_slopes(calculation, state, state, edge.channel)[:, 0])
    own = calibration.gap(slopes[1] - slopes[0], calculation.term(ElectronicDelta).kinds).item()
    engine = _engine_errors(calculation) if outside else None
    return float(np.hypot(own, engine.gap_error)) if engine else own


def force_uncertainty(calculation: Calculation, outside: bool = True) -> np.ndarray:
    calibration, term = _calibration(calculation), calculation.term(ElectronicDelta)
    distances = torch.stack(
        [term.model.distances(own, term.kinds) for own in calculation.solution.fields[term]]
    ).amax(0)
    own = calibration.forces(distances, term.kinds).cpu().numpy()
    engine = _engine_errors(calculation) if outside else None
    if engine is None:
        return own
    worst = max(engine.force_errors.values())
    return np.hypot(own, [engine.force_errors.get(symbol, worst) for symbol in calculation.crystal.symbols])
