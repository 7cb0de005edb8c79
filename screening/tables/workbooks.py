"""The rows of an Excel workbook's sheets."""

import io
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from deltaks.errors import InputError
from deltaks.io.text import read_bytes

# Unpacked. A sheet of two million cells comes near both.
MOST_BYTES, MOST_TAGS = 120_000_000, 8_000_000
MOST_CELLS = 20_000_000  # empty ones included


def sheets(path: Path) -> dict[str, Iterator[Sequence[Any]]]:
    """By name. A cell that starts with "=" has its computed value if the file holds one, or else its text."""
    from openpyxl import load_workbook

    content = read_bytes(path, MOST_BYTES)
    try:
        flags = (True, False) if _has_formulas(content, path) else (True,)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of styles and extensions, which are not read
            books = [load_workbook(io.BytesIO(content), read_only=True, data_only=flag) for flag in flags]
    except InputError, MemoryError:
        raise
    except Exception as error:  # the zip, XML and Excel layers each fail in their own way
        raise _damaged(path, error) from error
    return {views[0].title: _rows(views, path) for views in zip(*(b.worksheets for b in books), strict=True)}


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read as a workbook: {error or type(error).__name__}")


def _has_formulas(content: bytes, path: Path) -> bool:
    """It also refuses a workbook that would unpack to too much."""
    too_large = InputError(f"{path} holds more than about two million cells: save it as CSV")
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = [part for part in archive.infolist() if "/media/" not in part.filename]
        if sum(part.file_size for part in parts) > MOST_BYTES:
            raise too_large
        texts = [archive.read(part) for part in parts]
    if sum(text.count(b"<") for text in texts) > MOST_TAGS:
        raise too_large
    if any(b"<!ENTITY" in text for text in texts):  # they unpack further, and no spreadsheet writes them
        raise InputError(f"{path} cannot be read as a workbook: it defines XML entities")
    return any(b"f>" in text for text in texts)


def _rows(views: Iterable[Any], path: Path) -> Iterator[Sequence[Any]]:
    """`views` are a sheet's computed values, and perhaps what was typed."""
    cells = 0
    try:
        for view in views:
            view.reset_dimensions()
        for rows in zip(*(view.values for view in views), strict=True):
            if (cells := cells + 1 + len(rows[0])) > MOST_CELLS:
                raise InputError(f"{path} has a sheet that spreads over more than {MOST_CELLS:,} cells")
            row = [typed if value is None else value for value, typed in zip(rows[0], rows[-1], strict=False)]
            yield ["" if cell is None else cell for cell in row]
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise _damaged(path, error) from error
