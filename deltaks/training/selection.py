"""Picks the cells that a model is least sure of."""

from collections.abc import Sequence
from functools import partial

from ase import Atoms
from ase.units import Bohr

from deltaks.engine.lattice.kpoints import sparse
from deltaks.errors import DeltaKSError
from deltaks.jobs import Runner, in_order
from deltaks.model.functional import DeltaModel
from deltaks.settings import Settings
from deltaks.training.passes import ROUGH_TOLERANCE, solve_anyway
from deltaks.uncertainty import gap_uncertainty


def doubt(model: DeltaModel, device: str, atoms: Atoms) -> float:
    """The gap's uncertainty, from a rough SCF."""
    settings = Settings(model=model, device=device, tolerance=ROUGH_TOLERANCE)
    return gap_uncertainty(solve_anyway(atoms, sparse(atoms.cell[:] / Bohr), settings), outside=False)


def least_certain(
    model: DeltaModel | None, cells: Sequence[Atoms], count: int, device: str, runner: Runner
) -> list[Atoms]:
    """The first `count` cells, if the model cannot judge them. Cells without a gap come last."""
    elements = {symbol for atoms in cells for symbol in atoms.symbols}
    if count >= len(cells) or not (
        model and model.uncertainty and elements <= set(model.description.elements)
    ):
        return list(cells[:count])
    doubts = in_order(runner, partial(doubt, model, device), cells, "Uncertainties")
    scores = [0.0 if isinstance(value, DeltaKSError) else value for value in doubts]
    return [cells[i] for i in sorted(range(len(cells)), key=lambda i: -scores[i])[:count]]
