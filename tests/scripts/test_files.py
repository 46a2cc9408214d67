"""Source as people leave it, and as data that can do no harm."""

import ast
import builtins
import json
import sys
import time

import pytest
from cases import Case
from click.testing import CliRunner
from samples import load, refusal
from sourced import LINEAR, PRELUDE, gives

from kerasimport import Limits
from kerasimport.cli import main
from kerasimport.errors import BadFileError, LimitError, UsageError

MODEL = "model = Sequential([Dense(3, input_dim=2)])\n"


def notebook(cells):
    return json.dumps({"cells": [{"cell_type": "code", "source": cell} for cell in cells]})


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("newline", ["\r\n", "\r"])
def test_any_encoding_and_line_end(project, encoding, newline):
    path = project.folder / "TRAIN.PY"
    path.write_text(f"# Modèle\n{PRELUDE}{MODEL}", encoding, newline=newline)
    gives(load(project.weights, code=path), LINEAR)


@pytest.mark.parametrize(
    "mess",
    [
        "!pip install keras\n%matplotlib inline",
        "def broken(:\n    pass",
        "while True:\n    frame = camera.read()",
        "import sys\nif len(sys.argv) < 2:\n    sys.exit('no file')",
        "for n in range(10**12):\n    total = n",
        "def again(n):\n    return again(n + 1)\nagain(0)",
        "big = [0] * 10**11\nbigger = 9**9**9**9\ntext = 'a' * 10**12",
        "async def serve():\n    await forever()\nmatch command:\n    case _: pass",
        "print 'Python 2'",
    ],
)
def test_what_the_model_does_not_need_does_not_matter(project, mess):
    gives(project.open(f"{mess}\n{MODEL}"), LINEAR)


def test_a_long_loop_that_makes_its_model_anew(project):
    text = f"for game in range(5000):\n    {MODEL}    model.compile()\n    for move in range(300): n = move"
    gives(project.open(text), LINEAR)


def test_a_value_from_a_broken_statement_is_unknown(project):
    text = "END = None\nEND = 'relu' if (\nmodel = Sequential([Dense(3, END, input_dim=2)])"
    refusal(project.weights, "line 6", code=project.write(text))


def test_nothing_is_run_imported_or_opened(project, monkeypatch):
    mark, opened = project.folder / "mark", []
    project.write(f"open({str(mark)!r}, 'w')\nEND = None", "beside.py")
    (project.folder / "secret.json").write_text('{"end": null}')
    text = f"""
        import os, json, beside, subprocess
        open({str(mark)!r}, 'w').write('x')
        os.system('touch {mark}'), subprocess.run(['touch', {str(mark)!r}])
        exec("open({str(mark)!r}, 'w')")
        ().__class__.__base__.__subclasses__()[0].__init__.__globals__['open']({str(mark)!r}, 'w')
        np.save({str(mark)!r}, np.zeros(1)), np.zeros(1).tofile({str(mark)!r})
        ends = beside.END, json.load(open('secret.json'))['end']
        model = Sequential([Dense(3, ends[0], input_dim=2), Activation(ends[1])])
    """
    code = project.write(text)
    gives(load(project.weights, code=project.write(MODEL, "warm.py")), LINEAR)  # For the lazy imports.
    monkeypatch.chdir(project.folder)
    monkeypatch.syspath_prepend(project.folder)
    for name in ("exec", "eval"):
        monkeypatch.setattr(builtins, name, None)
    sys.addaudithook(
        lambda event, args: opened.append(str(args[0])) if event == "open" and watching else None
    )
    watching = True
    refusal(project.weights, "beside", code=code)
    watching = False
    assert [path for path in opened if "secret" in path or "beside" in path or "mark" in path] == []
    assert "beside" not in sys.modules and not list(project.folder.glob("mark*"))


def test_a_link_does_not_lead_out_of_a_folder(project):
    outside = project.write(MODEL)
    project.write("", "inner/empty.py")
    (project.folder / "inner" / "link.py").symlink_to(outside)
    refusal(project.weights, "makes none", code=project.folder / "inner")


def test_the_limit_on_steps(project):
    code = project.write("model = Sequential()\nwhile True:\n    model.add(Dense(3))")
    refusal(project.weights, "code_steps", kind=LimitError, code=code, limits=Limits(code_steps=20_000))


@pytest.mark.parametrize(
    ("name", "content", "kind"),
    [("a.ipynb", '{"cells": [', BadFileError), ("a.py", "\0\1", BadFileError), ("a.json", "{}", UsageError)],
)
def test_what_is_no_code(project, name, content, kind):
    refusal(project.weights, kind=kind, code=project.write(content, name, prelude=""))


def test_a_long_notebook_is_read_within_a_second(project):
    cell = "def plot{n}(rows):\n    for row in rows:\n        plt.plot(row[{n}])\nplot{n}(table.dropna())\n"
    cells = [PRELUDE, *(cell.format(n=n) for n in range(500)), MODEL]
    load(project.weights, code=project.write(MODEL))
    start = time.process_time()
    gives(load(project.weights, code=project.write(notebook(cells), "long.ipynb", prelude="")), LINEAR)
    assert time.process_time() - start < 1


def test_real_keras_is_given_the_sizes_that_the_weights_decided(project):
    model = project.open("x, y = read()\nmodel = Sequential([Dense(len(y[0]), input_dim=2)])")
    assert (
        ast.unparse(model.lowered.origin.recipe.steps[-1][1]) == "model = Sequential([Dense(3, input_dim=2)])"
    )


def test_errors_name_the_files_beside_the_model(project):
    project.write("class Mine(Layer): pass", "layers.py")
    project.write(MODEL)
    (project.folder / "net.json").write_text('{"class_name": "Sequential", "config": []}')
    text = str(refusal(project.custom(), "layers.py"))
    assert "train.py" not in text and text.index("--code") < text.index("--scaffold")
    refusal(project.weights, "--code", "train.py", "net.json")


def test_every_command_takes_the_options(tmp_path, monkeypatch):
    case = Case("k215_source_derived")
    options = ["--code", str(case.folder / case.facts["load"]["code"][0]), "--build", "LanguageModel(9, 4)"]
    options += ["--input-shape", "-1,6", "--input-dtype", "int32"]
    stored = str(case.folder / "expected.npz")
    monkeypatch.chdir(tmp_path)
    shown = {}
    for command, *more in (
        ["inspect"],
        ["verify", stored],
        ["run", stored],
        ["record", "-o", "a.h5"],
        ["convert", "--check", stored, "-o", "a.onnx"],
    ):
        result = CliRunner().invoke(main, [command, str(case.path), *more, *options])
        assert result.exit_code == 0, result.output
        shown[command] = result.output
    assert "derived.py, line" in shown["inspect"] and "built in" in shown["inspect"]
