"""Descriptors that hold other shipped models' predictions."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd

from deltaks.screening import shipped
from deltaks.screening.chemistry.descriptors import Columns, by_half, full_set, occupancy_set
from deltaks.screening.chemistry.sites import A, Sites
from deltaks.screening.energetics.network import TARGETS
from deltaks.screening.learning.model import TableModel
from deltaks.screening.species import FIRST_ORGANIC, INDEX

GAPS = "hybrid_gap", "hybrid_gap_soc"
_OF_B = "ionic radius", "electronegativity", "oxidation state", "atomic number", "p electrons", "d electrons"
_OVERALL = (
    "A ionic radius", "A organic fraction", "X ionic radius", "X electronegativity", "X radius variance",
    "tolerance factor", "octahedral factor", "A mixing entropy", "X mixing entropy",
)  # fmt: skip


def with_caesium(sites: Sites) -> Sites:
    """In place of each molecule, which the database models never saw."""
    return replace(sites, species=np.where(sites.species >= FIRST_ORGANIC, INDEX["Cs"], sites.species))


def halide_set(sites: Sites) -> Columns:
    full, screened = (
        full_set(sites),
        shipped.energetics().predict(with_caesium(sites), spectators=False).values,
    )
    columns = {name: values for name, values in by_half(sites, _OF_B).items() if name[0] == "B"}
    columns |= {name: full[name] for name in _OVERALL}
    return columns | {f"screened {name}": values for name, values in zip(TARGETS, screened.T, strict=True)}


@cache
def _fixed_model(name: str) -> TableModel:
    return TableModel.load(shipped.FOLDER / "measured" / f"{name}.safetensors")


def measured_set(sites: Sites) -> Columns:
    """Two computed gaps, with no regard to their models' domain, and the share of each ion on each site.

    Users' models hold weights for these, so the two models stay as they are when the table changes.
    """
    described, models = pd.DataFrame(halide_set(sites)), {name: _fixed_model(name) for name in GAPS}
    gaps = {name: model.evaluate(model.scaling.filled(described)) for name, model in models.items()}
    organic = sites.mean((sites.species >= FIRST_ORGANIC).astype(float), A)
    return gaps | {"A organic fraction": organic} | occupancy_set(sites)
