import pandas as pd
import pytest
from openpyxl import Workbook, load_workbook

from deltaks.errors import InputError
from deltaks.screening import read_table, write_table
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
