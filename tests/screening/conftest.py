import numpy as np
import pytest

from deltaks.screening import assign, describe, enumerate_candidates


@pytest.fixture(scope="session")
def measured():
    """A property that depends on two known descriptors and one column of the table."""
    table = enumerate_candidates("K Rb Cs", "Li Na Ag+", "Cl Br I", "Bi3+ In3+ Sb3+ Y", families=["double"])
    x = describe(assign(table.formula), "site")
    heat = np.random.default_rng(0).random(len(table))
    return table[["formula"]].assign(
        heat=heat, y=4 * x["X ionic radius"] + x["B2 electronegativity"] + 0.3 * heat
    )
