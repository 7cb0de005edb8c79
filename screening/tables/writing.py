"""Tables written so that every cell of the user's stays as it was, and text stays text."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import orjson
import pandas as pd

from deltaks.errors import InputError
from deltaks.io.files import replacing

_EXCEL_ROWS = 1_048_575


def write_table(table: pd.DataFrame, path: str | Path) -> None:
    """CSV, TSV or xlsx by the ending. An earlier file of that name survives a failure."""
    path = Path(path)
    if not path.parent.is_dir():
        raise InputError(f"there is no folder {path.parent}")
    with replacing(path) as draft:
        if path.suffix.lower() == ".xlsx":
            _write_sheet(table, draft)
        else:
            with draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
                file.writelines(text_lines(table, "\t" if path.suffix.lower() == ".tsv" else ","))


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
