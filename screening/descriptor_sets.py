"""Every set of descriptors by name."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.chemistry import descriptors
from deltaks.screening.chemistry.descriptors import CELL, Columns, cell_of
from deltaks.screening.chemistry.sites import Sites
from deltaks.screening.electronic.descriptors import halide_set, measured_set

if TYPE_CHECKING:
    from ase import Atoms

# Saved models name their set, so what a set gives must never change.
SETS: dict[str, Callable[[Sites], Columns]] = {
    "full": descriptors.full_set,
    "site": descriptors.site_set,
    "ong": descriptors.ong_set,
    "magpie": descriptors.magpie_set,
    "hybrid": descriptors.hybrid_set,
    "fractions": descriptors.fractions_set,
    "occupancy": descriptors.occupancy_set,
    "halide": halide_set,
    "measured": measured_set,
}


def describe(sites: Sites, name: str = "full", structures: Sequence[Atoms] | None = None) -> pd.DataFrame:
    """One row per composition, NaN where it has an error.

    The `hybrid` set takes its cell from `structures`, or else is that of touching ions in the ideal cube.
    """
    if name not in SETS:
        raise InputError(f"no descriptor set is called '{name}': choose from {', '.join(SETS)}")
    columns = SETS[name](sites)
    values = np.column_stack(list(columns.values()))
    if structures is not None and name == "hybrid":
        values[:, -len(CELL) :] = [cell_of(atoms, sites, row) for row, atoms in enumerate(structures)]
    values[~sites.valid] = np.nan
    return pd.DataFrame(values, columns=list(columns))
