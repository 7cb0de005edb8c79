"""From a formula in x, y and z and the user's bounds, to a table of candidates."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.piezo.columns import CONDITIONS, identify
from deltaks.screening.piezo.samples import VARIABLES, formula_header

MOST_CANDIDATES = 1_000_000
_POINTS = 2048
Bounds = Mapping[str, Sequence[float]]  # a name's one value; low and high; or low, high and step


def parse_bounds(texts: Iterable[str]) -> dict[str, list[float]]:
    """From "x=0:0.1", "x=0:0.1:0.02" or "sintering_C=1150"."""
    bounds: dict[str, list[float]] = {}
    for text in texts:
        name, _, numbers = (part.strip() for part in text.partition("="))
        if name in bounds:
            raise InputError(f"{name} is given twice")
        try:
            bounds[name] = [float(number.replace(",", ".")) for number in numbers.split(":")]
        except ValueError:
            raise InputError(f"cannot read '{text}': write NAME=LOW:HIGH, with :STEP if you like") from None
    return bounds


def levels(name: str, bound: Sequence[float]) -> np.ndarray:
    """The values that a bound allows. Without a step, 20 to 100 round ones."""
    if name.lower() not in VARIABLES and (identify(name) or ("",))[0] not in CONDITIONS:
        raise InputError(f"cannot vary '{name}': choose from {', '.join([*VARIABLES, *CONDITIONS])}")
    if not 1 <= len(bound) <= 3 or not np.isfinite(bound).all():
        raise InputError(f"{name} takes a value, LOW:HIGH or LOW:HIGH:STEP")
    low, high = bound[0], bound[:2][-1]
    if high < low or (len(bound) == 3 and bound[2] <= 0):
        raise InputError(f"{name} must run from low to high, in positive steps")
    if high == low:
        return np.array([low], dtype=float)
    finest = (high - low) / 100
    step = bound[2] if len(bound) == 3 else next(
        s for s in np.array([1, 2, 5, 10]) * 10 ** np.floor(np.log10(finest)) if s >= finest * 0.999
    )  # fmt: skip
    if (high - low) / step > MOST_CANDIDATES:
        raise InputError(f"{name} has more than {MOST_CANDIDATES} steps")
    return (low + step * np.arange(int((high - low) / step + 1e-6) + 1)).round(10)


def expand(
    table: pd.DataFrame, bounds: Bounds, whole: bool = True, formula_column: str | None = None
) -> pd.DataFrame:
    """Each row at every combination of the bounds' values, or at an even sample of them if not `whole`."""
    axes = {name: levels(name, bound) for name, bound in bounds.items()}
    if not axes:
        return table
    if twice := [name for name in axes if name.lower() in (re.sub(r"\s", "", str(c)).lower() for c in table)]:
        raise InputError(f"{twice[0]} is both a column of the table and a range")
    written = "".join(map(str, table[formula_header(table, formula_column)])).replace("Dy", "").lower()
    if idle := [name for name in axes if name.lower() in VARIABLES and name.lower() not in written]:
        raise InputError(f"{idle[0]} has a range, and no formula depends on it")
    sizes = np.array([len(values) for values in axes.values()])
    count = sizes.prod(dtype=float)
    if len(table) * (count if whole else min(count, _POINTS)) > MOST_CANDIDATES:
        raise InputError(f"the ranges make more than {MOST_CANDIDATES} candidates")
    if whole or count <= _POINTS:
        index = np.indices(tuple(sizes)).reshape(len(sizes), -1).T
    else:
        from scipy.stats.qmc import Sobol

        index = np.unique((Sobol(len(sizes), seed=0).random(_POINTS) * sizes).astype(int), axis=0)
    grid = pd.DataFrame({name: values[index[:, i]] for i, (name, values) in enumerate(axes.items())})
    return table.merge(grid, how="cross")
