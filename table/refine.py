"""Brings the table to the shipped model without relaxing from the start: `python table/refine.py TABLE.csv`.

Each compound that an earlier model relaxed takes a few more steps, and then gets a campaign's last SCF. A
competing phase gets one step, and the minimum of a parabola along it. An alloy is not computed again: it
changes by the mean change of its end members. Bulk moduli stay. Runs resume, and can share the work.
"""

import argparse
import time
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.db.row import AtomsRow

from deltaks.errors import DeltaKSError
from deltaks.model.functional import DeltaModel
from deltaks.model.storage import load_model
from deltaks.settings import Settings
from deltaks.workflows.campaign import computing
from deltaks.workflows.campaign.config import Config
from deltaks.workflows.campaign.outcomes import atomic_shares, outcomes
from deltaks.workflows.campaign.phases import Phase, end_members, forms
from deltaks.workflows.campaign.store import Entry, Store
from deltaks.workflows.optimiser import next_structure, slope_towards
from deltaks.workflows.parameters import model_hash
from deltaks.workflows.relaxation import evaluated, residual

DATABASE, PROTOCOL = Path(__file__).with_name("results.db"), computing.Protocol()
STEPS = 3  # at most
INTERPOLATED = "energy", "hybrid_gap", "hybrid_gap_soc", "direct_gap", "gap_uncertainty"


def _bare(atoms: Atoms | AtomsRow) -> Atoms:
    return Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=True)


def along_the_step(
    first: Atoms, second: Atoms, start: float, slope: float, end: float
) -> tuple[Atoms, dict[str, float]]:
    """The lowest point, up to twice as far, of the parabola with these energies and this first slope."""
    curvature = end - start - slope
    share = -slope / max(2 * curvature, -slope / 2, 1e-12)
    cell, positions = (
        a + share * (b - a) for a, b in ((first.cell[:], second.cell[:]), (first.positions, second.positions))
    )
    return Atoms(first.numbers, positions, cell=cell, pbc=True), {
        "energy": start + share * (slope + share * curvature)
    }


def refined(row: AtomsRow, phase: Phase, model: DeltaModel) -> tuple[Atoms, dict[str, float]]:
    began, atoms = time.process_time(), _bare(row)
    settings = Settings(model=model, dispersion=PROTOCOL.dispersion, tolerance=PROTOCOL.final_tolerance)
    protocol = replace(PROTOCOL, rival_kspacing=PROTOCOL.rival_final_kspacing)
    calculator = computing.relaxing_calculator(atoms, phase, protocol, settings)
    frames = [evaluated(atoms, calculator)]
    atoms = next_structure(frames, 1, "free")
    if phase.kind == "rival":
        start, slope = frames[0].get_potential_energy(), slope_towards(frames[0], atoms)
        atoms, found = along_the_step(frames[0], atoms, start, slope, calculator.get_potential_energy(atoms))
    else:
        while len(frames) < STEPS and residual(frames[-1], "free") > 2 * PROTOCOL.fmax:
            frames.append(evaluated(atoms, calculator))
            atoms = next_structure(frames, len(frames), "free")
        found = computing.properties(_bare(atoms), phase, settings, calculator.calculation.restart)
        found["bulk_modulus"] = row.bulk_modulus
    return _bare(atoms), found | {"relaxation_steps": len(frames), "seconds": time.process_time() - began}


class Updated:
    """The new results, and for a phase that has none, its old one with its end members' change."""

    def __init__(self, new: Store, old: Store) -> None:
        self.new, self.old = new, old

    def __contains__(self, phase: Phase) -> bool:
        return phase in self.new

    def __getitem__(self, phase: Phase) -> Entry:
        return self.new[phase] if phase in self.new else self.interpolated(phase)

    def interpolated(self, phase: Phase) -> Entry:
        own, ends = self.old[phase], [forms(end, (), False)[0] for end in end_members(phase.formula)]
        if own.error or (error := max(self.new[end].error or self.old[end].error for end in ends)):
            return replace(own, values={}, error=own.error or error)
        shares = atomic_shares([own.composition, *(self.old[end].composition for end in ends)])
        weights = np.linalg.lstsq(shares[:, 1:], shares[:, 0], rcond=1e-8)[0]
        changes = [
            [self.new[e].values[name] - self.old[e].values[name] for name in INTERPOLATED] for e in ends
        ]
        moved = zip(INTERPOLATED, weights @ changes, strict=True)
        return replace(own, values=own.values | {name: own.values[name] + change for name, change in moved})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", type=Path, help="written once every structure is done")
    parser.add_argument("--share", type=int, nargs=2, default=(0, 1), help="take structure i of every n")
    arguments, model = parser.parse_args(), load_model()
    new = Store(DATABASE, model_hash(model), asdict(PROTOCOL), print)
    old = Store(DATABASE, new.database.get(1).model.removeprefix("sha256:"), asdict(PROTOCOL), print)
    rows = {
        Phase(row.compound, row.form, row.kind): row for row in old.database.select(model=old.shared["model"])
    }
    computed = [phase for phase in rows if phase.kind == "rival" or len(end_members(phase.formula)) == 1]
    for phase in computed[arguments.share[0] :: arguments.share[1]]:
        new.refresh()
        if phase not in new:
            try:
                new.add(
                    phase,
                    DeltaKSError(row.error)
                    if "error" in (row := rows[phase])
                    else refined(row, phase, model),
                )
            except DeltaKSError as error:
                new.add(phase, error)
            print(phase, new[phase].error or new[phase].values, flush=True)
    new.refresh()
    if all(phase in new for phase in computed):
        formulas = sorted(phase.formula for phase in rows if phase.kind == "candidate")
        outcomes(formulas, Config(), Updated(new, old)).round(4).to_csv(arguments.table)
