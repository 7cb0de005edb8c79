"""From a table's formula column, or its site columns, to sites."""

import re
from collections.abc import Iterable
from contextlib import suppress

import pandas as pd

from deltaks.errors import InputError
from deltaks.screening.chemistry.notation import parse
from deltaks.screening.chemistry.sites import Sites, assign
from deltaks.screening.species import INDEX
from deltaks.screening.tables.columns import FORMULA_NAMES, SITE_NAMES, column, find, formula_name, numbers

_CHARGE = re.compile(r"(?<=[A-Za-z])\^?\d?[+-]$")
_SPELLING = {symbol.lower(): symbol for symbol in reversed(INDEX)}


def as_table(candidates: pd.DataFrame | Iterable[str] | str) -> pd.DataFrame:
    if isinstance(candidates, pd.DataFrame):
        return candidates
    return pd.DataFrame(
        {"formula": [candidates] if isinstance(candidates, str) else list(candidates)}, dtype=object
    )


def species_named(text: str) -> str:
    """One ion's symbol in any letter case; other text stays as it is."""
    return text if text in INDEX else _SPELLING.get(text.lower(), text)


def _texts(cells: pd.Series) -> list[str]:
    return cells.astype(object).fillna("").astype(str).tolist()


def formula_of(a: str, b: str, b2: str, x: str) -> str:
    """ABX3, or A2BB'X6; A2BX6 when B′ is "vacancy"."""

    def times(ion: str, count: int) -> str:
        return (ion if ion.isalpha() and ion in INDEX else f"({ion})") + (str(count) if count > 1 else "")

    if b2 in ("", b):
        return times(a, 1) + times(b, 1) + times(x, 3)
    return (
        times(a, 2) + "".join(times(ion, 1) for ion in (b, b2) if ion not in ("vacancy", "□")) + times(x, 6)
    )


def read_sites(table: pd.DataFrame, formula_column: str | None = None) -> tuple[list[str], Sites]:
    """Each row's formula and sites. Columns x and y give the values in a series such as Ba1-xSrxTiO3."""
    name = column(table, formula_column).name if formula_column else find(table.columns, FORMULA_NAMES[:8])
    site_columns = (
        {site: find(table.columns, names) for site, names in SITE_NAMES.items()} if name is None else {}
    )
    if name is None and None not in (site_columns[site] for site in "ABX"):
        return _from_site_columns(table, site_columns)
    name = formula_name(table.columns) if name is None else name
    formulas = _texts(table[name])
    series = {v: numbers(table[v]) for v in "xy" if list(table.columns).count(v) == 1}
    if not series:
        return formulas, assign(formulas)
    rows = pd.DataFrame(series).to_dict("records")
    return formulas, assign(
        formulas, [{v: value for v, value in row.items() if value == value} for row in rows]
    )


def _from_site_columns(table: pd.DataFrame, names: dict[str, str | None]) -> tuple[list[str], Sites]:
    columns = [[""] * len(table) if name is None else _texts(table[name]) for name in names.values()]
    formulas: list[str] = []
    inputs: list[str | InputError] = []
    on_a: list[Iterable[str] | None] = []
    for cells in zip(*columns, strict=True):
        a, b, b2, x = (species_named(_CHARGE.sub("", cell.strip())) for cell in cells)
        complete = a and b and x
        formulas.append(formula_of(a, b, b2, x) if complete else "")
        inputs.append(formulas[-1] if complete else InputError("the A, B or X site is empty"))
        on_a.append([a] if a in INDEX else None)
        if complete and a not in INDEX:
            with suppress(InputError):  # `assign` reports it
                on_a[-1] = parse(a)
    return formulas, assign(inputs, on_a=on_a)
