from zipfile import ZIP_DEFLATED, ZipFile

import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook

from deltaks.errors import InputError
from deltaks.screening import read_table, write_table
from deltaks.screening.tables.candidates import read_sites
from deltaks.screening.tables.columns import numbers

ROWS = [["CsPbI3", "007"], ["NaN", "é, b"]]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ('formula,id\nCsPbI3,007\nNaN,"é, b"\n', "utf-8"),
        ("Formula;id\r\nCsPbI3;007\r\n;\r\nNaN;é, b\r\n", "utf-8-sig"),
        ("My list, 2026\n\nFORMULA\tid\t\nCsPbI3\t007\t\nNaN\té, b\t", "utf-16"),
        ("sep=;\nformula;id\nCsPbI3;007\nNaN;é, b\n", "cp1252"),
    ],
)
def test_tables_as_people_save_them(tmp_path, text, encoding):
    (tmp_path / "t.csv").write_bytes(text.encode(encoding))
    assert read_table(tmp_path / "t.csv").to_numpy().tolist() == ROWS


@pytest.mark.parametrize("head", ["", "formula\n", "# mine\n\n"])
def test_plain_list(tmp_path, head):
    (tmp_path / "t.txt").write_text(head + "CsPbI3\n\nBa0,5Sr0,5TiO3\r\nNaN")
    assert read_table(tmp_path / "t.txt").formula.tolist() == ["CsPbI3", "Ba0,5Sr0,5TiO3", "NaN"]


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("t.csv", b"", "empty"),
        ("t.csv", b"id,gap\n1,2\n", "no column"),
        ("t.xlsx", b"text", "cannot be read"),
        ("t.csv", b"formula,id\n", "no rows"),
    ],
)
def test_unusable_files(tmp_path, name, content, cause):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_table(tmp_path / name)


def test_a_cell_that_starts_with_equals_stays_text(tmp_path):
    book = Workbook()
    for row in (["Title"], [], ["formula", "id"], ["CsPbI3", "=1+1"], ["CsSnI3", -1.5]):
        book.active.append(row)
    book.save(tmp_path / "in.xlsx")
    table = read_table(tmp_path / "in.xlsx")
    write_table(table, tmp_path / "out.xlsx")
    write_table(table, tmp_path / "out.csv")
    cell = load_workbook(tmp_path / "out.xlsx").active["B2"]
    assert (cell.value, cell.data_type) == ("=1+1", "s")
    assert (tmp_path / "out.csv").read_text() == "formula,id\nCsPbI3,'=1+1\nCsSnI3,-1.5\n"


def test_numbers():
    assert numbers(pd.Series(["1,5", "−0,25", "1.234,5"])).tolist() == [1.5, -0.25, 1234.5]
    assert numbers(pd.Series(["1,234.5", "2"])).tolist() == [1234.5, 2]
    with pytest.raises(InputError, match="decimal comma or thousands"):
        numbers(pd.Series(["1,234", "2"]))


@pytest.mark.parametrize("rows", [1, 3, 30])
def test_utf8_is_never_read_as_anything_else(tmp_path, rows):
    (tmp_path / "t.csv").write_text("formula\n" + "Cs₂AgSbCl₆\n" * rows, encoding="utf-8")
    assert set(read_table(tmp_path / "t.csv").formula) == {"Cs₂AgSbCl₆"}


@pytest.mark.parametrize(
    "text, columns",
    [
        ("CsPbI3,1.7\nCsSnI3,1.3\n", ["formula", "column 2"]),
        ("My gaps\n\n1;CsPbI3;1,7\n2;CsSnI3;1,3\n", ["column 1", "formula", "column 3"]),
        ("No,Material Composition,Formula weight\n1,CsPbI3,720\n2,CsSnI3,632\n", None),
        ("Compounds of 2026\nid\tChemical composition (nominal)\na\tCsPbI3\nb\tCsSnI3\n", None),
        ("Material composition\nCsPbI3\nCsSnI3\n", ["formula"]),
    ],
)
def test_formulas_under_another_header_or_none(tmp_path, text, columns):
    (tmp_path / "t.csv").write_text(text)
    table = read_table(tmp_path / "t.csv")
    assert read_sites(table)[0] == ["CsPbI3", "CsSnI3"] and list(table) == (columns or list(table))


def test_a_missing_column_lists_those_that_are_there(tmp_path):
    (tmp_path / "t.csv").write_text("Name,Eg\nCsPbI3,1.7\n")
    with pytest.raises(InputError, match="its columns are Name, Eg"):
        read_table(tmp_path / "t.csv")


@pytest.fixture
def workbook(tmp_path):
    book = Workbook()
    book.active.append(["Read me"])
    for name, formula in ("Old", "CsPbI3"), ("New", "CsSnI3"):
        sheet = book.create_sheet(name)
        sheet.append(["formula"])
        sheet.append([formula])
    book.save(tmp_path / "t.xlsx")
    return tmp_path / "t.xlsx"


def test_of_several_sheets_it_says_which_it_took(workbook, caplog):
    assert read_table(workbook, sheet="new").formula[0] == "CsSnI3" and not caplog.text
    assert read_table(workbook).formula[0] == "CsPbI3" and "the sheet 'Old'" in caplog.text
    with pytest.raises(InputError, match="its sheets are Sheet, Old, New"):
        read_table(workbook, sheet="Newest")


@pytest.mark.parametrize(
    "change, cause",
    [(lambda xml: xml[:-40], "cannot be read"), (lambda xml: b"<a/>" * 9_000_000, "save it as CSV")],
)
def test_a_damaged_or_swollen_workbook(workbook, change, cause):
    with (
        ZipFile(workbook) as whole,
        ZipFile(other := workbook.with_stem("other"), "w", ZIP_DEFLATED) as changed,
    ):
        for name in whole.namelist():
            changed.writestr(name, change(whole.read(name)) if "sheet2" in name else whole.read(name))
    with pytest.raises(InputError, match=cause):
        read_table(other)
