"""Filters and ranking over the columns that `screen` gives."""

import re
from dataclasses import dataclass, field

import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.tables.columns import column, numbers

Range = tuple[float, float]

# The double-perovskite paper's window. Its SHAP values turn positive above an electronegativity of 1.6,
# which it reads as good; a higher formation energy is less stable, so the criterion is an upper limit.
GEOMETRIC_WINDOW = {"tolerance_factor": (0.8, 0.9), "octahedral_factor": (0.4, 0.8)}
ELECTRONEGATIVITY_WINDOW = {"b_electronegativity": (0.0, 1.6)}


@dataclass(frozen=True)
class Filters:
    """All that are set must hold. An empty cell fails a filter on its column."""

    lead_free: bool = False
    in_domain: bool = False
    max_hull: float | None = None
    max_tau: float | None = None
    geometric_window: bool = False
    electronegativity_window: bool = False
    ranges: dict[str, Range] = field(default_factory=dict)  # {"experimental_gap": (1.1, 1.6)}

    def passes(self, result: pd.DataFrame) -> pd.Series:
        limits = {"e_above_hull": self.max_hull, "tau": self.max_tau}
        ranges = [(name, (-float("inf"), limit)) for name, limit in limits.items() if limit is not None]
        ranges += GEOMETRIC_WINDOW.items() if self.geometric_window else ()
        ranges += ELECTRONEGATIVITY_WINDOW.items() if self.electronegativity_window else ()
        passes = result["error"] == ""
        for name, (low, high) in [*ranges, *self.ranges.items()]:
            passes &= numbers(column(result, name)).between(low, high)
        flags = ["lead_free"] if self.lead_free else []
        if self.in_domain:  # that of each column that a filter names, or else the row's
            named = [f"{column(result, name).name}_in_domain" for name, _ in [*ranges, *self.ranges.items()]]
            flags += [flag for flag in named if flag in result] or ["in_domain"]
        for flag in flags:
            passes &= result[flag]
        return passes


def parse_range(text: str) -> tuple[str, Range]:
    """ "band_gap=1.1:1.6"; either end may be left out."""
    number = r"\s*([-+]?\d*\.?\d+)?\s*"
    match = re.fullmatch(rf"\s*([^=]+?)\s*={number}:{number}", text)
    if not match:
        raise InputError(f"'{text}' is not a range: name the column, as in band_gap=1.1:1.6")
    low, high = float(match[2] or "-inf"), float(match[3] or "inf")
    if low > high:
        raise InputError(f"the range '{text}' ends before it starts")
    return match[1], (low, high)


def select(
    result: pd.DataFrame, filters: Filters | None = None, sort: str | None = None, top: int | None = None
) -> pd.DataFrame:
    """Add `passes`, and rank. Only `top` drops rows: it keeps the best that pass.

    `sort` is "column" (lowest first), "-column" (highest first) or "column=value" (nearest first).
    """
    passes = (filters or Filters()).passes(result)
    if filters and filters != Filters():
        result = result.rename(columns={"passes": "passes_input"}).assign(passes=passes)
    if sort is None and top is None:
        return result
    name, _, aim = (sort or "e_above_hull").partition("=")
    key = numbers(column(result, name.removeprefix("-"))) * (-1 if name.startswith("-") else 1)
    if aim:
        if not re.fullmatch(r"[-+]?\d*\.?\d+", aim):
            raise InputError(f"'{aim}' in '{sort}' is not a number")
        key = (key - float(aim)).abs()
    # Many stable compounds tie at zero; the surest of them goes first.
    keys = pd.DataFrame({"fails": ~passes, "key": key, "tie": result["e_above_hull_high"]}).reset_index(
        drop=True
    )
    keys = keys.sort_values(list(keys.columns), kind="stable")
    return result.iloc[keys.index if top is None else keys.index[~keys.fails & keys.key.notna()][:top]]
