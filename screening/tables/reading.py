"""Tables as people save them (CSV, TSV, xlsx, plain lists), read as text and written back unchanged."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import pandas as pd
from charset_normalizer import from_bytes

from deltaks.errors import InputError
from deltaks.screening.chemistry.notation import parse
from deltaks.screening.tables.columns import FORMULA_NAMES, SITE_NAMES, plain

MOST_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows


def _is_header(cells: Sequence[Any], formula_column: str | None) -> bool:
    names = set(map(plain, cells))
    if formula_column:
        return plain(formula_column) in names
    return bool(names & set(FORMULA_NAMES)) or all(names & set(SITE_NAMES[site]) for site in "ABX")


def read_table(path: str | Path, formula_column: str | None = None) -> pd.DataFrame:
    """Cells as they were written. Titles above the header and wholly empty rows are passed over."""
    path = Path(path)
    if path.stat().st_size > MOST_BYTES:
        raise InputError(f"{path} is larger than {MOST_BYTES // 10**6} MB: split it")
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as xlsx or CSV")
    try:
        readings = _sheets(path) if path.suffix.lower() in (".xlsx", ".xlsm") else _text_readings(path)
        fallback: list[Sequence[Any]] = []
        for rows in readings:
            rows = (row for row in rows if any(str(cell).strip() for cell in row))
            top = list(islice(rows, _HEADER_WITHIN))
            headers = [i for i, row in enumerate(top) if _is_header(row, formula_column)]
            if headers:
                # A title such as "Compound" may stand above the header, which is then the wider of the two.
                start = max(headers, key=lambda i: sum(cell != "" for cell in top[i]))
                return _frame(top[start], [*top[start + 1 :], *rows], path)
            fallback = fallback or ([*top, *rows] if _is_list(top) else [])
    except (csv.Error, zipfile.BadZipFile, KeyError) as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error
    if not fallback or formula_column:
        raise InputError(
            f"{path} has no column called '{formula_column or 'formula'}', no site columns (A, B, X) and no "
            "plain list of formulas; name the column with --formula-column"
        )
    cells = (next(str(cell).strip() for cell in row if str(cell).strip()) for row in fallback)
    return pd.DataFrame({"formula": [cell for cell in cells if not cell.startswith("#")]}, dtype=object)


def _is_list(rows: list[Sequence[Any]]) -> bool:
    cells = [[str(cell) for cell in row if str(cell).strip()] for row in rows]
    if any(len(row) > 1 for row in cells):
        return False
    split = [row[0] for row in cells if re.search(f"[{_SEPARATORS}]", row[0]) and not row[0].startswith("#")]
    return 2 * sum(not _parses(text) for text in split) < len(cells)


def _parses(text: str) -> bool:
    try:
        parse(text)
    except InputError:
        return False
    return not re.search(r"\t|,[\d.]*\s*$", text.strip())  # "CsPbI3,1" is two cells


def _text_readings(path: Path) -> Iterator[Iterable[Sequence[Any]]]:
    """The file under each separator, the commonest in its first lines first; then as one cell a line."""
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1.0).best()
    text = str(decoded).lstrip("\ufeff\r\n") if decoded else "\0"
    if "\0" in text:
        raise InputError(f"{path} is not a text file")
    lines = text[:20_000].splitlines()[:_HEADER_WITHIN]
    if not text.strip():
        raise InputError(f"{path} is empty")
    listed = ([line.strip().strip(_SEPARATORS).strip('"')] for line in io.StringIO(text, newline=None))
    if _is_header(lines[:1], None) and not any(
        _is_header(re.split(f"[{_SEPARATORS}]", x), None) for x in lines[1:]
    ):
        yield listed  # one column, so a comma is part of a formula
    for separator in sorted(_SEPARATORS, key=lambda s: -sum(s in line for line in lines)):
        rows = csv.reader(
            io.StringIO(text, newline=""), delimiter=separator, strict=True, skipinitialspace=False
        )
        if (
            any(_is_header([c.strip(' "') for c in line.split(separator)], None) for line in lines)
            or separator in text[:20_000]
        ):
            yield rows
    yield listed


def _sheets(path: Path) -> Iterator[Iterable[Sequence[Any]]]:
    from openpyxl import load_workbook

    # A cell that starts with "=" has its computed value if the file holds one, and otherwise its text.
    books = [
        load_workbook(io.BytesIO(path.read_bytes()), read_only=True, data_only=flag) for flag in (True, False)
    ]
    for computed, typed in zip(*(book.worksheets for book in books), strict=True):
        computed.reset_dimensions()
        typed.reset_dimensions()
        yield (
            [next((cell for cell in pair if cell is not None), "") for pair in zip(*rows, strict=False)]
            for rows in zip(computed.values, typed.values, strict=True)
        )


def _frame(header: Sequence[Any], rows: list[Sequence[Any]], path: Path) -> pd.DataFrame:
    rows = [row for row in rows if row != header and not (len(row) == 1 and str(row[0]).startswith("#"))]
    if not rows:
        raise InputError(f"{path} has a header and no rows")
    width = max(map(len, [header, *rows]))
    table = pd.DataFrame([[*row, *[""] * (width - len(row))] for row in rows], dtype=object).fillna("")
    names = [str(name).strip() for name in header] + [""] * (width - len(header))
    used = [i for i, name in enumerate(names) if name or table[i].astype(str).str.strip().any()]
    return table[used].set_axis([names[i] or f"column {i + 1}" for i in used], axis=1)
