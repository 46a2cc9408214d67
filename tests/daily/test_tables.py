"""CSV and TSV files as spreadsheets, pandas, R and numpy write them."""

import numpy as np
import pytest

from kerasimport.data.inputs import ReadOptions, open_inputs
from kerasimport.data.table_layout import TableOptions
from kerasimport.errors import DataError
from kerasimport.ir import BATCH, TensorType
from kerasimport.ir.sizes import symbol

VALUES = [[1.5, -2, 1234.25], [0.125, 5, 6e-3]]


@pytest.fixture
def read(tmp_path):
    def read(content, shape=(3,), dtype="float32", **options):
        path = tmp_path / "x.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        inputs = {"x": TensorType(np.dtype(dtype), (BATCH, *shape))}
        return open_inputs([path], inputs, ReadOptions(TableOptions(**options))).rows["x"].whole().tolist()

    return read


@pytest.mark.parametrize(
    "text",
    [
        "1.5,-2,1234.25\n0.125,5,6e-3\n",
        "a,b,c\r\n1.5,-2,1234.25\r\n0.125,5,0.006",
        "a,b,c\r1.5,-2,1234.25\r0.125,5,0.006\r",
        "\ufeff1.5,-2,1234.25\n0.125,5,6E-03\n",
        "\ufeffa;b;c\r\n1,5;-2;1234,25\r\n;;\r\n\r\n0,125;5;0,006\r\n;;\r\n",
        "1,5;-2;1234,25\n0,125;5;0,006\n",
        "1,5;\u22122;1.234,25\n0,125;5;0,006\n",
        "1,5\t-2\t1\u202f234,25\n0,125\t5\t0,006\n",
        "a\tb\tc\n1.5\t-2\t1234.25\n0.125\t5\t.006\n",
        '"1,5",-2,"1234,25"\n"0,125",5,"0,006"\n',
        '1.5, -2, "1,234.25"\n0.125, 5, 0.006\n',
        "sep=;\na;b;c\n1.5;-2;1234.25\n0.125;5;0.006\n",
        "Run of May 2024,,\n,,\na,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n",
        'a,"b, in\nmetres",c,\n1.5,-2,1234.25,\n0.125,5,0.006,\n',
        ",a,b,c\n0,1.5,-2,1234.25\n1,0.125,5,0.006\n",
        '"","a","b","c"\n"1",1.5,-2,1234.25\n"2",0.125,5,0.006\n',
        "# made by savetxt\n# a b c\n 1.5  -2.0e+00 1234.25\n0.125 5 0.006\n",
    ],
)
def test_spellings_of_one_table(read, text):
    assert read(text) == VALUES


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("1,234;2;3\n4;5,678;6\n", "line 1: 1,234 may have a decimal mark or a thousands"),
        ("1;2;3\n4;5.678;6\n", "line 2: 5.678 may have"),
        ("1,5;2;3\n4;5.678;6\n", "line 2, column 2: '5.678' does not go with the decimal mark ','"),
        ("1.5;2;3\n4;5,5;6\n", "line 2, column 2"),
        ("0,1,2\n0.5,1,2\n", "column numbers that pandas writes"),
        ("1,b,3\n4,5,6\n", "line 1, holds both a value"),
        ("NA,NA,NA\n4,5,6\n", "line 1, column 1: 'NA' is not a number"),
        ("a,b,c\n1,,3\n", r"line 2, column 2 \('b'\): the cell is empty"),
        ("1,2,3\n4,5\n7,8,9\n", "line 2, has 2 cells"),
        ("1,2,3\n4,5,6,7\n7,8,9\n", "line 2, has 4 cells"),
        ("a,b\n1,5,2\n3,5,4\n", "names 2 columns"),
        ("1,2,3,4\n", "has 4 columns.*--columns"),
        ("1,2,1_000\n", "'1_000' is not a number"),
        ("1,2,3\n1,2,50%\n", "'50%' is not a number"),
        ('1,2,3\n1,2,"3\n', "bad quoting"),
        ("a,b,c\n", "no rows"),
        ("", "no rows"),
        ("größe,b,c\n1,2,3\n".encode("cp1252"), "--encoding"),
    ],
)
def test_ambiguous_or_bad_tables_name_the_cause(read, text, words):
    with pytest.raises(DataError, match=words):
        read(text)


def test_options_settle_what_is_ambiguous(read):
    assert read("1,234;2;3\n", decimal=",") == [[1.234, 2, 3]]
    assert read("1,234;2;3\n", decimal=".") == [[1234, 2, 3]]
    assert read("0,1,2\n3,4,5\n", header=True) == [[3, 4, 5]]
    assert read("0,1,2\n3,4,5\n", header=False) == [[0, 1, 2], [3, 4, 5]]
    assert read("größe\tb\tc\n1\t2\t3\n".encode("utf-16"), encoding="utf-16") == [[1, 2, 3]]


def test_a_late_cell_settles_the_decimal_mark(read):
    assert read("1,234;2;3\n" * 60 + "0,5;2;3\n")[0] == [1.234, 2, 3]


def test_one_column_with_decimal_commas(read):
    assert read("width\n1,5\n2,25\n", (1,)) == [[1.5], [2.25]]
    assert read("1,5\n2,25\n", (1,), decimal=",") == [[1.5], [2.25]]
    with pytest.raises(DataError, match="--decimal"):
        read("1,5\n2,25\n", (1,))


def test_columns_by_name_number_and_range(read):
    text = "id,a,b,c\nann,1,2,3\nbob,4,5,6\n"
    assert read(text, columns=("c", "2-3")) == [[3, 1, 2], [6, 4, 5]]
    assert read(text.partition("\n")[2], columns=("2-",)) == [[1, 2, 3], [4, 5, 6]]
    with pytest.raises(DataError, match=r"no column 'd'.*'id', 'a'"):
        read(text, columns=("a", "b", "d"))


def test_a_line_fills_a_row_of_any_rank(read):
    assert read("1,2,3,4\n", (2, 2)) == read("1,2,3,4\n", (symbol("time"), 2)) == [[[1, 2], [3, 4]]]
    with pytest.raises(DataError, match="where one row"):
        read("1,2\n3,4\n", (symbol("time"), 2))


def test_integers_are_exact(read):
    assert read(f"{2**53 + 1},2.0,TRUE\n", dtype="int64") == [[2**53 + 1, 2, 1]]
    with pytest.raises(DataError, match=r"'2\.5' is not a whole number"):
        read("1,2.5,3\n", dtype="int32")


def test_texts(read):
    assert read('x\n"one, two"\n three\n', (1,), object) == [["one, two"], [" three"]]
    assert read("id,text\n1,hello\n", (1,), object, columns=("text",)) == [["hello"]]
    with pytest.raises(DataError, match="may be a text, or a header"):
        read("hello\nworld\n", (1,), object)
