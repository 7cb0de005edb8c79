"""Tables as people save them (CSV, TSV, xlsx, plain lists), read as text and written back unchanged."""

import csv
import io
import re
import unicodedata
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd
from charset_normalizer import from_bytes

from deltaks.errors import InputError
from deltaks.screening.notation import parse

MOST_BYTES = 500_000_000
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
_SEPARATORS = ",;\t|"
_HEADER_WITHIN = 50  # rows
_EXCEL_ROWS = 1_048_575
_MISSING = ("", "-", "--", "?", "na", "n/a", "nan", "none", "null", "#n/a")


def _plain(name: object) -> str:
    return (
        re.sub(r"[\s_\-\ufeff\u200b]", "", unicodedata.normalize("NFKC", str(name)))
        .translate(str.maketrans("′’", "''"))
        .lower()
    )


def find(names: Iterable[Any], wanted: Sequence[str]) -> Any:
    """The first of `wanted` among `names`, whatever its case and spacing, or None."""
    names = list(names)
    for name in wanted:
        matches = [name] if name in names else [n for n in names if _plain(n) == _plain(name)]
        if len(matches) > 1 or (matches and names.count(matches[0]) > 1):
            raise InputError(f"more than one column is called '{name}'")
        if matches:
            return matches[0]
    return None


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


def _is_header(cells: Sequence[Any], formula_column: str | None) -> bool:
    names = set(map(_plain, cells))
    if formula_column:
        return _plain(formula_column) in names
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


def refuse_overwrite(output: Path, inputs: Iterable[Path]) -> None:
    for path in inputs:
        if output.exists() and path.exists() and output.samefile(path):
            raise InputError(f"{output} is an input: choose another name for the output")


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """CSV, TSV or xlsx by the ending. An earlier file of that name survives a failure."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    special = path.exists() and not path.is_file() or path.is_symlink()  # such as /dev/stdout
    draft = path if special else path.with_name(f".{path.name}.partial")
    try:
        if path.suffix.lower() == ".xlsx":
            _write_sheet(table, draft)
        else:
            with draft.open("w", encoding="utf-8", newline="") as file:
                file.writelines(text_lines(table, "\t" if path.suffix.lower() == ".tsv" else ","))
        if not special:
            draft.replace(path)
    finally:
        if not special:
            draft.unlink(missing_ok=True)


def text_lines(table: pd.DataFrame, separator: str = ",") -> Iterator[str]:
    """Blocks of CSV. pandas spends longer on formatting floats than the models do on computing them."""
    yield separator.join(_cells(pd.Series(table.columns, dtype=object), separator)) + "\n"
    for start in range(0, len(table), 20_000):
        columns = [_cells(cells, separator) for _, cells in table.iloc[start : start + 20_000].items()]
        yield "\n".join(map(separator.join, zip(*columns, strict=True))) + "\n"


_LIVE = re.compile(r"\s*(=|@|[-+](?![\d.,]*([eE][-+]?\d+)?\s*%?$))")


def _cells(cells: pd.Series, separator: str) -> list[str]:
    if cells.dtype == np.float64:
        listed = orjson.dumps(np.ascontiguousarray(cells), option=orjson.OPT_SERIALIZE_NUMPY)
        return listed[1:-1].replace(b"null", b"").decode().split(",")
    codes, unique = pd.factorize(cells)
    texts = list(map(str, unique))
    if re.search(f'[-+=@"\r\n{separator}]', "".join(texts)):
        # A leading apostrophe is how a CSV tells a spreadsheet that a cell is text.
        texts = ["'" + text if _LIVE.match(text) else text for text in texts]
        quote = re.compile(f'["\r\n{separator}]').search
        texts = ['"' + text.replace('"', '""') + '"' if quote(text) else text for text in texts]
    return np.array([*texts, ""], dtype=object)[codes].tolist()


def _write_sheet(table: pd.DataFrame, path: Path) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(table) > _EXCEL_ROWS:
        raise InputError(f"a sheet holds {_EXCEL_ROWS} rows, and the result has {len(table)}: write CSV")
    book = Workbook(write_only=True)
    sheet = book.create_sheet()

    def cell(value: Any) -> Any:
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", value))
        text.data_type = "s"
        return text

    sheet.append([cell(str(name)) for name in table.columns])
    for row in table.itertuples(index=False):
        sheet.append([cell(value) for value in row])
    book.save(path)
