"""Each source of labels has its own zero of energy for each element."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def offset_design(members: Sequence[Any], sources: Sequence[str]) -> tuple[np.ndarray, list[tuple[str, Any]]]:
    """Each structure's share of atoms (structure, column) for the (source, element) columns listed.

    `members` gives the element of each atom of each structure.
    """
    keys = [
        [(source, kind) for kind in np.asarray(own).tolist()]
        for own, source in zip(members, sources, strict=True)
    ]
    columns = sorted({key for own in keys for key in own})
    return np.array([[own.count(column) / len(own) for column in columns] for own in keys]), columns
