"""CSV and TSV files as spreadsheets, pandas, R and numpy write them."""

import csv
import gzip
import io

import numpy as np
import pytest

from kerasimport.data.inputs import ReadOptions, open_inputs
from kerasimport.data.table_layout import TableOptions
from kerasimport.errors import DataError, KerasImportError
from kerasimport.ir import BATCH, TensorType
from kerasimport.ir.sizes import symbol

VALUES = [[1.5, -2, 1234.25], [0.125, 5, 6e-3]]
UTF_16 = ("utf-16", "utf-16-le", "utf-16-be")


@pytest.fixture
def read(tmp_path):
    def read(content, shape=(3,), dtype="float32", name="x.csv", **options):
        path = tmp_path / name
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
        "\ufeffa;b;c\r\n1,5;-2;1234,25\r\n\r\n0,125;5;0,006\r\n;;\r\n",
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
        "größe,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n".encode("cp1252"),
        *("a\tb\tc\r\n1.5\t-2\t1234.25\r\n0.125\t5\t0.006\r\n".encode(each) for each in UTF_16),
        "Results, May 2024\na,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "Results, May, 2024\na,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "Results, lab 1, May, 2024\n\na,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "Results, May 2024\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "Results, May 2024\n2024-05-01\na;b;c\n1,5;-2;1234,25\n0,125;5;0,006\n",
        ",,\na,b,c\n,,\n1.5,-2,1234.25\n\n0.125,5,0.006\n,,\n,,\n",
        '"a" "b" "c"\n"1" 1.5 -2 1234.25\n"2" 0.125 5 0.006\n',
        '"a","b","c"\n"ann",1.5,-2,1234.25\n"bob",0.125,5,0.006\n',
        "a\tb\tc\n1\t1.5\t-2\t1234.25\n2\t0.125\t5\t0.006\n",
        "a b c\n1 1.5 -2 1234.25\n2 0.125 5 0.006\n",
        '"";"a";"b";"c"\n"1";1,5;-2;1234,25\n"2";0,125;5;0,006\n',
        ",0,1,2\n0,1.5,-2,1234.25\n1,0.125,5,0.006\n",
        ",400,410,420\n0,1.5,-2,1234.25\n1,0.125,5,0.006\n",
        "Report,2024,\na,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "a,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n".encode("utf-32-le"),
        "# 0,1,2\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "# a,b,c\n1.5,-2,1234.25\n0.125,5,0.006\n",
        "#comment\n# another, one\n1.5,-2,1234.25\n0.125,5,0.006\n",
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
        ("a,b,c\n1,2,3\n,,\n4,5,6\n", "line 3, column 1.*the cell is empty"),
        ("a,b,c\nlow,low,high\n4,5,6\n", "line 2, column 1.*'low' is not a number"),
        ("1,2,3\n4,5,6\n# end\n", "line 3, has 1 cells"),
        ("1,2\n3,4,5\n6,7,8\n", "line 1, has 2 cells"),
        ("2019,2020,2021\n1.5,2,3\n", "a header of years. Pass --header or --no-header"),
        (",a,b,c\n0,1,2,3\nTotal,1,2,3\n", "line 3, is labelled 'Total'.*--skip-last 1"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:4d\nsize 12\n", "a Git LFS pointer"),
    ],
)
def test_ambiguous_or_bad_tables_name_the_cause(read, text, words):
    with pytest.raises(KerasImportError, match=words):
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


def test_numbers_in_one_list_are_all_names_or_all_places(read):
    text = ",0,1,2\n0,1.5,2.5,3.5\n"
    assert read(text, columns=("2", "3", "4")) == read(text, columns=("0", "1", "2")) == [[1.5, 2.5, 3.5]]


@pytest.mark.parametrize("delimiter", ",;|")
@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_texts_come_back_as_a_csv_writer_wrote_them(read, delimiter, quoting):
    words = ["good", "plot,", "ok;", "a|b", '"wow"', "3,5", "-", "42"]
    random = np.random.default_rng(0)
    texts = [
        "a" + "".join(random.choice([" ", "\n"]) + w for w in random.choice(words, 3)) for _ in range(300)
    ]
    file = io.StringIO()
    csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("id", "x"), *enumerate(texts)])
    assert read(file.getvalue(), (), object) == texts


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


@pytest.mark.parametrize(
    ("text", "columns", "expected"),
    [
        ("temp\n1,5\n2,5\n", "1", [1.5, 2.5]),
        ("Greenhouse 4\ntemp\n1,5\n2\n", "1", [1.5, 2]),
        ("temp\n1,5\n2,5\n", "temp", [1.5, 2.5]),
        ("1,5\n2,5\n", "1", [1, 2]),
        ("Sizes\na,b\n1,5\n2,5\n", "1", [1, 2]),
        ("#1a2b3c,1.5\n#ffffff,2.5\n", "2", [1.5, 2.5]),
        ("#abcdef,1.5\n#ffffff,2.5\n#000000,3\n", "2", [1.5, 2.5, 3]),
        ("#,size\n1,1.5\n2,2.5\n", "2", [1.5, 2.5]),
        ("ID,HEIGHT\nann,1.5\n", "height", [1.5]),
        ("Height,height\n1,2\n", "height", [2]),
        ("Sizes, 2024\nid,size\nann,1.5\n", "2", [1.5]),
        ("ann,2019\nbob,2020\n", "2", [2019, 2020]),
        ("0\n1\n0\n", "", [0, 1, 0]),
        ("0\n0.5\n1\n", "", [0, 0.5, 1]),
        (",0\n0,1\n1,5\n", "2", [1, 5]),
        ("\tv\n0\t1\n1\t0\n", "v", [1, 0]),
        ("country,2019,2020\nfr,15,25\nde,3,4\n", "2020", [25, 4]),
        ("v,note\n1,\n2,new\n3,\n", "v", [1, 2, 3]),
        ("film,stars\nUp,1\nHeat,2\nTotal Recall,4\n", "stars", [1, 2, 4]),
        ("name,size\nann,1\nbob,2\nMax,3\n", "size", [1, 2, 3]),
        (",0\n0,1.5\n1,2.5\n", "", [1.5, 2.5]),
        ('"v"\n"1" 1.5\n"2" 2.5\n', "", [1.5, 2.5]),
        ('"x"\n"1" 1.5\n"2" 2.5\n', "", [1.5, 2.5]),
        ("Lengths in metres\n\nlength\n1.5\n", "", [1.5]),
        ("id,genres,score\n1,Action|Comedy,5\n2,Drama|Crime,4\n", "score", [5, 4]),
        ("1,Action|Comedy,5\n2,Drama|Crime,4\n", "3", [5, 4]),
        ("rating,score\naverage,1\ngood,2\naverage,3\n", "score", [1, 2, 3]),
        ('id\ttext\tscore\n1\t"odd\t5\n2\tpair"\t4\n', "score", [5, 4]),
    ],
)
def test_one_column_of_numbers(read, text, columns, expected):
    assert read(text, (), columns=tuple(columns.split())) == expected


@pytest.mark.parametrize(
    ("text", "columns", "words"),
    [
        ('x\n1.0\n""\n3.0\n', "", "line 3.*the cell is empty"),
        ("0\n1.5\n2.5\n", "", "pandas writes as a header"),
        ("country,2019,2020\nfr,1.5,2.5\nde,3,4\n", "2", "--header"),
        ("id,0\nann,1.5\n", "2", "--header"),
        ("name,size\nann,1\nbob,2\nTotal,3\n", "size", "--skip-last"),
        ("name,size\nann,1\nGrand total:,1\n\n", "2", "--skip-last"),
        ("name,size\nann,1\nbob,2\nTotal sales,3\n", "size", "--skip-last 1"),
        ("name,size\nann,1\nbob,2\n,3\n", "size", "has no label.*--skip-last 1"),
        ("name,size\nann,1\nTotal,1\nbob,2\nTotal,2\n", "size", "--skip-last 1"),
        ("name,size\nann,1\nbob,2\nTotal,3\nMax,2\n", "size", "line 4.*--skip-last 2"),
        ("country,2019,2020\nfr,1900,25\nde,3000,4\nit,700,8\n", "2", "--header"),
        ("first name,size\nann,tall\nbob,2\ncat,3\n", "2", "line 2.*'tall' is not a number"),
        ("ann,missing\nbob,2\ncat,3\n", "2", "line 1.*'missing' is not a number"),
        ("#1a,\n#2b,2\n#3c,3\n", "2", "line 1.*the cell is empty"),
        ("Smith, J,2\nbob,4\ncat,6\n", "2", "line 1"),
        ("ann,\nbob,1\ncat,2\n", "2", "line 1.*(the cell is empty|--header)"),
    ],
)
def test_no_row_is_lost_or_made_up(read, text, columns, words):
    with pytest.raises(DataError, match=words):
        read(text, (), columns=tuple(columns.split()))


def test_options_settle_the_first_and_last_lines(read):
    text = "name,size\nann,1\nTotal,1\n"
    assert read(text, (), columns=("2",), skip_last=1) == [1]
    assert read(text, (), columns=("2",), skip_last=0) == [1, 1]
    assert read("a,b,c\ncm,cm,kg\n1,2,3\n", skip_first=2) == [[1, 2, 3]]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ('x\na\n""\nc\n""\n', {}, ["a", "", "c"]),
        ("id,text\n1,a\n,\n3,c\n", {"columns": ("text",)}, ["a", "", "c"]),
        ("x\ngood; long\nbad\n", {}, ["good; long", "bad"]),
        ("review\ngood;long\n", {"header": True}, ["good;long"]),
        ("x\ngood, long\nbad, short\n", {}, ["good, long", "bad, short"]),
        ("review\ngood;long\nbad\n", {"header": True}, ["good;long", "bad"]),
        ("review\ngood, long\nbad, short\n", {"header": True}, ["good, long", "bad, short"]),
        ("genres\nAction|Comedy\nDrama|Crime\n", {"header": True}, ["Action|Comedy", "Drama|Crime"]),
        ("genres\nAction|Comedy\nDrama|Crime\n", {"columns": ("genres",)}, ["Action|Comedy", "Drama|Crime"]),
        ("Action|Comedy\nDrama|Crime\n", {"header": False}, ["Action|Comedy", "Drama|Crime"]),
        (
            "id,genres\n1,Action|Comedy\n2,Drama|Crime\n",
            {"columns": ("2",)},
            ["Action|Comedy", "Drama|Crime"],
        ),
        ("#great\n#bad\n", {"header": False}, ["#great", "#bad"]),
        ("#1a2b3c,red\n#4d5e6f,blue\n", {"columns": ("2",), "header": False}, ["red", "blue"]),
        ("My reviews\nid,text\n1,a\n2,b\n", {"columns": ("text",)}, ["a", "b"]),
        ("My reviews,\nid,text\n1,a\n2,b\n", {"columns": ("2",)}, ["a", "b"]),
        ("Reviews, 2024\n\nwho,text\nann,a\nbob,b\n", {"columns": ("text",)}, ["a", "b"]),
        ("Reviews, May\nwho,text\nann,a\nbob,b\n", {"columns": ("2",), "header": True}, ["a", "b"]),
        ("My reviews\nwho,text\nann,a\nbob,b\n", {"columns": ("2",), "header": True}, ["a", "b"]),
        ("My reviews\ntext\na\nb\n", {"columns": ("text",)}, ["a", "b"]),
        ("My reviews\n\nx\na\nb\n", {}, ["a", "b"]),
        ("a\nx\nb\n", {"header": False}, ["a", "x", "b"]),
        ('"x"\n"1" "a b"\n"2" "say \\"c\\""\n', {}, ["a b", 'say "c"']),
        ('"id" "text"\n"1" 7 "a, b"\n"2" 8 "c"\n', {"columns": ("text",)}, ["a, b", "c"]),
        ('id\ttext\n1\t"a\n2\tb\n3\tc"\n4\td\n', {"columns": ("text",)}, ['"a', "b", 'c"', "d"]),
        ('id\ttext\n1\t"a\n2\tb\n3\t"c\n4\td\n', {"columns": ("text",)}, ['"a', "b", '"c', "d"]),
        ('who\ttext\nann\t"a" b\nbob\t"c\n', {"columns": ("text",)}, ['"a" b', '"c']),
        ('id\ttext\n1\t"a\nb"\n2\tc\n', {"columns": ("text",)}, ["a\nb", "c"]),
        ('id,text\n1,"a\nb,c"\n2,d\n', {"columns": ("text",)}, ["a\nb,c", "d"]),
        ('who,text\nann,"a\nb, c"\nbob,d\n', {"columns": ("text",)}, ["a\nb, c", "d"]),
        ('id\ttext\n1\t"a\n2\t42\n3\tc"\n4\td\n', {"columns": ("text",)}, ['"a', "42", 'c"', "d"]),
        ('id,text\n1,"a\n2,42\n3,c"\n4,d\n', {"columns": ("text",)}, ['"a', "42", 'c"', "d"]),
        ('id,text\n1,"was\n1,000 euros"\n2,"d, e"\n', {"columns": ("text",)}, ["was\n1,000 euros", "d, e"]),
        ('who,text\nann,"a\nb,"\nbob,d\n', {"columns": ("text",)}, ["a\nb,", "d"]),
        ('"ann","fine;"\n', {"columns": ("2",), "header": False}, ["fine;"]),
        ('"","review"\n"1","good"\n"2","bad"\n', {}, ["good", "bad"]),
        ('Reviews, May\nid,text\n1,"a, b"\n2,"c, d"\n', {"columns": ("2",)}, ["a, b", "c, d"]),
        ('"review"\n"1" "so good"\n"2" "bad"\n', {"name": "x.txt"}, ["so good", "bad"]),
        ("id\tx\r\n1\tgood\r\n2\tbad\r\n".encode("utf-16"), {"name": "x.txt"}, ["good", "bad"]),
        ("a\nb\tc\n", {"name": "x.txt"}, ["a", "b\tc"]),
        ("a\tb\nc\nd\te\n", {"name": "x.txt"}, ["a\tb", "c", "d\te"]),
        ('x\n"a, ""b"""\nc\n', {"name": "x.txt", "quotes": True}, ['a, "b"', "c"]),
        ("\nreview\ngood\n", {"name": "x.txt", "header": True}, ["good"]),
        (",review\n0,good\n1,bad\n", {"columns": ("2",)}, ["good", "bad"]),
        ("My reviews\nx\na\nb\n", {"header": True}, ["a", "b"]),
        ('x\n"a\n\nb"\nc\n', {}, ["a\n\nb", "c"]),
        ('x\n"a\nb"\n', {"quotes": False}, ['"a', 'b"']),
        *(("x\nжизнь\n日本語\n".encode(each), {}, ["жизнь", "日本語"]) for each in UTF_16),
    ],
)
def test_one_text_for_each_row(read, text, options, expected):
    assert read(text, (), object, **options) == expected


@pytest.mark.parametrize(
    ("text", "options", "words"),
    [
        ("id,review,2024\n1,good,5\n2,bad,1\n", {"columns": ("2",)}, "--header"),
        ("key,review,2024\na,good,5\nb,bad,1\n", {"columns": ("2",)}, "--header"),
        ("0\ngood\nbad\n", {}, "--header"),
        ("0,1\n1,good\n0,bad\n", {"columns": ("2",)}, "--header"),
        ("Reviews\n\nreview\ngood\nbad\n", {"header": True}, "--skip-first 1"),
        (",review\n7,good\n3,bad\n", {"columns": ("2",)}, "--header"),
        ("My reviews\nreview\nso good\nso bad\n", {"header": True}, "--skip-first 1"),
        ("review\ngood\nbad;short\nworse;long\n", {"columns": ("1",), "header": True}, "--delimiter none"),
        ("1|good\n2|bad\n", {}, "has 2 columns.*--columns"),
        ('x\n"a\nb"\n', {"name": "x.tsv"}, "--quotes or --no-quotes"),
        ("x\ncafé\n".encode("cp1252"), {}, "line 2.*--encoding cp1252"),
    ],
)
def test_texts_with_two_readings(read, text, options, words):
    with pytest.raises(DataError, match=words):
        read(text, (), object, **options)


def test_a_stray_quote_far_from_the_next(read):
    rows = [f"{n}\t" + ('"' if n in (70, 900) else "") + "text\n" for n in range(1000)]
    assert len(read("".join(rows), (), object, columns=("2",))) == 1000


def test_a_header_above_lines_of_text(read):
    assert read("review\ngood\n\nbad\n", (), object, "x.txt", header=True) == ["good", "", "bad"]


def test_a_compressed_table(read):
    assert read(gzip.compress(b"a,b,c\n1,2,3\n"), name="x.CSV.gz") == [[1, 2, 3]]
    with pytest.raises(KerasImportError, match="Cannot read"):
        read(gzip.compress(b"a,b,c\n1,2,3\n")[:-9], name="x.csv.gz")


def test_blank_lines_behind_the_last_text_are_left_out(read):
    assert read("\ngood\n \n\n", (), object, "x.txt") == ["", "good"]


def test_a_long_cell_leaves_the_limit_of_csv_as_it_was(read):
    limit, text = csv.field_size_limit(), "a, b " * 50_000
    assert read(f'x\n"{text}"\n"c, d"\n', shape=(), dtype=object) == [text, "c, d"]
    assert csv.field_size_limit() == limit < len(text)
