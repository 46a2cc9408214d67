"""A sheet, and a table on standard input, are read as a CSV file of the same cells is."""

import datetime
import re
import zipfile
from pathlib import Path

import openpyxl
import pytest
from click.testing import CliRunner

from kerasimport.cli import main

ROWS = [["id", "a", "b"], ['x,"1"\ny', 1.234, 2], [datetime.datetime(2024, 2, 1), True, -3e-07]]
EXPECTED = 'id,y_0,y_1\n"x,""1""\ny",1.234,2.0\n2024-02-01,1.0,-3e-07\n'


@pytest.fixture
def same(cli, architecture):
    return architecture([2], ("Activation", "y", ["x"], {"activation": "linear"}))


def workbook(**sheets):
    book = openpyxl.Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save("x.xlsx")
    return "x.xlsx"


@pytest.mark.parametrize(
    "rows",
    [ROWS, [["Patients, 2024"], [], *ROWS[:2], [], ROWS[2], []], [[], *([None, *row] for row in ROWS)]],
    ids=["clean", "title and empty rows", "margins"],
)
def test_a_sheet(cli, same, rows):
    assert cli("run", same, workbook(data=rows), "--keep", "id").stdout == EXPECTED


def test_a_sheet_that_states_too_few_rows(cli, same):
    with zipfile.ZipFile(workbook(data=ROWS)) as old, zipfile.ZipFile("y.XLSX", "w") as new:
        for name in old.namelist():
            new.writestr(name, re.sub(rb'dimension ref="[^"]*"', b'dimension ref="A1:B2"', old.read(name)))
    assert cli("run", same, "y.XLSX", "--keep", "id").stdout == EXPECTED


def test_one_of_several_sheets_must_be_named(cli, same):
    book = workbook(notes=[["Hello"]], Data=ROWS)
    assert "'notes', 'Data'" in cli("run", same, book, status=3).stderr
    assert cli("run", same, f"{book}:data", "--keep", "id").stdout == EXPECTED
    assert "no sheet 'other'" in cli("run", same, f"{book}:other", status=3).stderr


def test_numbers_among_texts_with_decimal_commas(cli, same):
    book = workbook(data=[["a", "b"], ["1,5", 1.234]])
    assert "--decimal" in cli("run", same, book, status=3).stderr
    assert cli("run", same, book, "--decimal", ",").stdout == "y_0,y_1\n1.5,1.234\n"


@pytest.mark.parametrize(
    ("cell", "words"),
    [
        ("=A2*2", "cell B3, holds a formula"),
        (None, "line 3, column 2"),
        (datetime.date(2024, 1, 2), "not a number"),
    ],
)
def test_a_cell_without_a_number(cli, same, cell, words):
    assert words in cli("run", same, workbook(data=[["a", "b"], [1, 2], [3, cell]]), status=3).stderr


def test_a_file_that_is_no_workbook(cli, same):
    Path("x.xlsx").write_text("1,2\n")
    assert "Cannot read x.xlsx" in cli("run", same, "x.xlsx", status=3).stderr


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_standard_input(same, encoding):
    table = "Title\n\nid;a;b\n" + "".join(f"é{n};{n},5;2\n" for n in range(3000))
    result = CliRunner().invoke(main, ["run", str(same), "-", "--keep", "id"], input=table.encode(encoding))
    assert result.stdout == "id,y_0,y_1\n" + "".join(f"é{n},{n}.5,2.0\n" for n in range(3000))
    assert "Reading standard input" in result.stderr


def test_empty_standard_input(cli, same):
    assert "standard input holds no rows" in cli("run", same, "-", status=3).stderr
