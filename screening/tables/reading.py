"""Tables as people save them (CSV, TSV, xlsx, plain lists), with every cell as it was written."""

import csv
import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import pandas as pd

from deltaks.errors import InputError
from deltaks.io.text import read_text
from deltaks.screening.chemistry.ions import ANIONS
from deltaks.screening.chemistry.notation import parse
from deltaks.screening.tables import workbooks
from deltaks.screening.tables.columns import FORMULA_NAMES, SITE_NAMES, find, is_about_formulas, plain

Row = Sequence[Any]
MOST_BYTES = 500_000_000
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows


def read_table(path: str | Path, formula_column: str | None = None, sheet: str | None = None) -> pd.DataFrame:
    """Titles above the header and wholly empty rows are passed over. A table may lack a header."""
    path = Path(path)
    if path.suffix.lower() in (".xls", ".ods", ".numbers"):
        raise InputError(f"{path}: save it as xlsx or CSV")
    if path.suffix.lower() in (".xlsx", ".xlsm"):
        readings = [_Reading(rows, name) for name, rows in _chosen_sheets(path, sheet).items()]
    elif sheet is not None:
        raise InputError(f"{path} is no workbook, and so has no sheet '{sheet}'")
    else:
        readings = [_Reading(rows) for rows in _text_readings(path)]
    ways: list[Callable[[_Reading, Any], Any]] = [_Reading.named_header]
    if not formula_column:
        ways += [_Reading.plain_list, _Reading.by_content]
    layouts = [
        (reading, layout) for way in ways for reading in readings if (layout := way(reading, formula_column))
    ]
    if not layouts:
        raise InputError(_no_formulas(path, readings, formula_column))
    reading, (header, start) = layouts[0]
    if others := dict.fromkeys(other.sheet for other, _ in layouts if other.sheet != reading.sheet):
        logging.getLogger("deltaks").warning(
            "%s: reading the sheet '%s'; --sheet chooses another (%s)", path, reading.sheet, ", ".join(others)
        )
    try:
        return _frame(header, chain(reading.top[start:], reading.rest), path)
    except csv.Error as error:
        raise InputError(f"{path} cannot be read as a table: {error}") from error


class _Reading:
    """A file's rows under one separator, or one sheet. Each layout gives a header and a first row."""

    def __init__(self, rows: Iterable[Row], sheet: str = "") -> None:
        self.sheet, self.rest = sheet, filter(None, map(_trimmed, rows))
        try:
            self.top = list(islice(self.rest, _HEADER_WITHIN))
        except csv.Error:  # with this separator, its quotes do not pair up
            self.top = []

    def named_header(self, formula_column: str | None) -> tuple[Row, int] | None:
        """A title such as "Compound" may stand above the header, which is then the wider of the two."""
        found = [i for i, row in enumerate(self.top) if _is_header(row, formula_column)]
        start = max(found, key=lambda i: len(_filled(self.top[i])), default=None)
        return None if start is None else (self.top[start], start + 1)

    def plain_list(self, _: None) -> tuple[Row, int] | None:
        cells = [_filled(row) for row in self.top]
        if not cells or any(len(row) > 1 for row in cells):
            return None
        texts = [row[0] for row in cells if not row[0].startswith("#")]
        split = [text for text in texts if re.search(f"[{_SEPARATORS}]", text) and not _is_formula(text)]
        if 2 * len(split) >= len(texts) or (self.sheet and not any(map(_is_formula, texts))):
            return None
        titled = is_about_formulas(cells[0][0]) and not _is_formula(cells[0][0])
        return [], int(titled)

    def by_content(self, _: None) -> tuple[Row, int] | None:
        """A column of formulas, under a name such as "Material Composition" or under none."""
        for start, row in enumerate(self.top):
            for place in [place for place, cell in enumerate(row) if len(row) > 1 and _is_formula(str(cell))]:
                below = [str(other[place]) for other in self.top[start:] if len(other) > place]
                if 2 * sum(map(_is_formula, below)) < len(below):
                    continue
                above = [
                    i for i in range(start) if len(_filled(self.top[i])) > 1 and not _is_comment(self.top[i])
                ]
                named = [i for i in above if any(map(is_about_formulas, self.top[i]))]
                if named:
                    return self.top[named[-1]], named[-1] + 1
                if all(any(map(_is_number, self.top[i])) for i in above):  # rows with a slip in their formula
                    return [""] * place + ["formula"], min(above, default=start)
                return None
        return None


def _filled(row: Row) -> list[str]:
    return [text for cell in row if (text := str(cell).strip())]


def _trimmed(row: Row) -> Row:
    end = len(row)
    while end and not str(row[end - 1]).strip():
        end -= 1
    return row if end == len(row) else row[:end]


def _is_comment(row: Row) -> bool:
    return str(row[0]).startswith("#")


def _is_number(cell: Any) -> bool:
    return bool(re.fullmatch(r"\s*[-+]?\d*[.,]?\d+\s*", str(cell)))


def _is_formula(text: str) -> bool:
    try:
        amounts = parse(text, dict.fromkeys("xyz", 1e-6))
    except InputError:
        return False
    # "CsPbI3,1" is two cells, and words such as "No" and "Notes" can be spelled with symbols.
    whole = not re.search(r"\t|,[\d.]*\s*$", text.strip())
    return (
        whole
        and len(amounts) > 1
        and not ANIONS.keys().isdisjoint(amounts)
        and bool(re.search(r"\d|[A-Z].*[A-Z]", text))
    )


def _is_header(cells: Row, formula_column: str | None) -> bool:
    names = set(map(plain, cells))
    if formula_column:
        return plain(formula_column) in names
    return bool(names & set(FORMULA_NAMES)) or all(names & set(SITE_NAMES[site]) for site in "ABX")


def _no_formulas(path: Path, readings: list[_Reading], formula_column: str | None) -> str:
    rows = max((reading.top for reading in readings), key=lambda top: max(map(len, top), default=0))
    widest = max(map(_filled, rows), key=len, default=[])
    listed = ", ".join(name[:40] for name in widest[:30]) or "none"
    if formula_column:
        return f"{path} has no column called '{formula_column}'; its columns are {listed}"
    return (
        f"{path} has no column called 'formula' and no site columns (A, B, X); its columns are {listed}: "
        "name the one of formulas with --formula-column"
    )


def _chosen_sheets(path: Path, wanted: str | None) -> dict[str, Iterator[Row]]:
    sheets = workbooks.sheets(path)
    if wanted is None:
        return sheets
    by_number = {str(number): name for number, name in enumerate(sheets, 1)}
    if (name := find(sheets, [wanted]) or by_number.get(wanted)) is None:
        raise InputError(f"{path} has no sheet '{wanted}'; its sheets are {', '.join(sheets)}")
    return {name: sheets[name]}


def _lines(text: str) -> Iterator[str]:
    return (line[0] for line in re.finditer(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+", text))


def _text_readings(path: Path) -> Iterator[Iterable[Row]]:
    """The file under each separator, the commonest in its first lines first; then as one cell a line."""
    text = read_text(path, MOST_BYTES).lstrip("\ufeff\r\n")
    if not text.strip():
        raise InputError(f"{path} is empty")
    lines = text[:20_000].splitlines()[:_HEADER_WITHIN]
    listed = ([line.strip().strip(_SEPARATORS).strip('"')] for line in _lines(text))
    further = any(_is_header(re.split(f"[{_SEPARATORS}]", line), None) for line in lines[1:])
    if _is_header(lines[:1], None) and not further:
        yield listed  # one column, so a comma is part of a formula
        return
    for separator in sorted(_SEPARATORS, key=lambda s: -sum(s in line for line in lines)):
        if separator in text[:20_000]:
            yield csv.reader(_lines(text), delimiter=separator, strict=True)
    yield listed


def _frame(header: Row, found: Iterable[Row], path: Path) -> pd.DataFrame:
    """An empty `header` stands for a plain list."""
    if not header:
        cells = (_filled(row)[0] for row in found)
        header, found = ["formula"], ([cell] for cell in cells)
    rows = [row for row in found if row != header and not (len(row) == 1 and _is_comment(row))]
    if not rows:
        raise InputError(f"{path} has a header and no rows")
    width = max(len(header), max(map(len, rows)))
    if width * len(rows) > max(workbooks.MOST_CELLS, 4 * sum(map(len, rows))):
        raise InputError(f"{path} has a row of {width:,} cells among {len(rows):,} rows that are far shorter")
    table = pd.DataFrame([[*row, *[""] * (width - len(row))] for row in rows], dtype=object).fillna("")
    names = [str(name).strip() for name in header] + [""] * (width - len(header))
    used = [i for i, name in enumerate(names) if name or table[i].astype(str).str.strip().any()]
    return table[used].set_axis([names[i] or f"column {i + 1}" for i in used], axis=1)
