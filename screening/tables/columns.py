"""Finds a table's columns however their names are spelled, and reads their numbers."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from deltaks.errors import InputError

FORMULA_NAMES = (
    "formula", "formulas", "formulae", "chemicalformula", "prettyformula", "formulapretty", "fullformula",
    "reducedformula", "composition", "compound", "material", "formulaaswritten",
)  # fmt: skip
SITE_NAMES = {
    "A": ("a", "asite", "sitea"),
    "B": ("b", "b1", "bsite", "siteb", "b1site", "siteb1"),
    "B2": ("b'", "b2", "bprime", "b'site", "b2site", "siteb2", "siteb'"),
    "X": ("x", "xsite", "sitex"),
}
_ABOUT_FORMULAS = re.compile("formul|compos|compound|material|component|perovskite|ceramic|stoichiom")
_OTHER_THAN_FORMULAS = re.compile("ids?$|weight|mass|energy|unit|number|type|class|family|^is|source|cost")
_MISSING = ("", "-", "--", "?", "na", "n/a", "nan", "none", "null", "#n/a")


def plain(name: object) -> str:
    return (
        re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", str(name)))
        .translate(str.maketrans("′’", "''"))
        .lower()
    )


def find(names: Iterable[Any], wanted: Sequence[str]) -> Any:
    """The first of `wanted` among `names`, whatever its case and spacing, or None."""
    names = list(names)
    for name in wanted:
        matches = [name] if name in names else [n for n in names if plain(n) == plain(name)]
        if len(matches) > 1 or (matches and names.count(matches[0]) > 1):
            raise InputError(f"more than one column is called '{name}'")
        if matches:
            return matches[0]
    return None


def is_about_formulas(name: object) -> bool:
    """Of a header such as "Material Composition" or "Formula (nominal)", but not "Formula weight"."""
    return bool(_ABOUT_FORMULAS.search(plain(name))) and not _OTHER_THAN_FORMULAS.search(plain(name))


def formula_name(names: Iterable[Any]) -> Any:
    """The column of formulas."""
    names = list(names)
    if (name := find(names, FORMULA_NAMES)) is not None:
        return name
    likely = [name for name in names if is_about_formulas(name)]
    if len(likely) != 1:
        cause = "several columns that may hold formulas" if likely else "no column called formula"
        listed = ", ".join(map(str, likely or names))
        raise InputError(f"the table has {cause} ({listed}): name one with --formula-column")
    return likely[0]


def column(table: pd.DataFrame, name: str) -> pd.Series:
    found = find(table.columns, [name])
    if found is None:
        raise InputError(f"no column is called '{name}'; the table has {', '.join(map(str, table.columns))}")
    return table[found]


def numbers(cells: pd.Series) -> pd.Series:
    """Numbers with a decimal point or comma. What is empty or no number becomes NaN."""
    if pd.api.types.is_numeric_dtype(cells):
        return cells.astype(float).replace([np.inf, -np.inf], np.nan)
    text = cells.fillna("").astype(str).str.normalize("NFKC").str.replace(r"[\s']", "", regex=True)
    text = text.str.replace("[−–]", "-", regex=True)
    comma = text[text.str.fullmatch(r"[-+]?[\d.]*,[\d,.]+([eE][-+]?\d+)?")]
    grouped = comma.str.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
    if len(comma) and not grouped.all():
        text = text.mask(text.str.contains(","), text.str.replace(".", "").str.replace(",", "."))
    elif len(comma) and text.str.fullmatch(r".*(\d\.\d+|,\d+,\d+)").any():
        text = text.str.replace(",", "")
    elif len(comma):
        raise InputError(f"'{comma.iloc[0]}' in column '{cells.name}' may hold a decimal comma or thousands")
    return pd.to_numeric(text, errors="coerce").astype(float).replace([np.inf, -np.inf], np.nan)


def is_blank(cells: pd.Series) -> pd.Series:
    return cells.isna() | cells.astype(str).str.strip().str.lower().isin(_MISSING)
