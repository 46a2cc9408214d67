"""The docs' commands and snippets run, in page order, and their links lead somewhere."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner
from example_files import provide

from kerasimport.cli import main

ROOT = Path(__file__).resolve().parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
OTHERS = [ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md", ROOT / "fixtures" / "README.md"]
each_page = pytest.mark.parametrize("page", PAGES + OTHERS, ids=lambda page: str(page.relative_to(ROOT)))


def blocks(page):
    return re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def run_command(line):
    words = shlex.split(line, comments=True)
    if not words:
        return
    target = words.pop() if words[-2:-1] == [">"] else None
    assert words[0] == "kerasimport"
    arguments = [word for word in words[1:] if word != ">"]
    matches = [sorted(map(str, Path().glob(word))) if "*" in word else [word] for word in arguments]
    result = CliRunner().invoke(main, [word for words in matches for word in words])
    assert result.exit_code == 0, f"{line}\n{result.output}{result.exception!r}"
    if target:
        Path(target).write_text(result.stdout)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda page: page.name)
@pytest.mark.filterwarnings("ignore::kerasimport.KerasImportWarning")
def test_examples_run(page, tmp_path, monkeypatch):
    provide("\n".join(code for _, code in blocks(page)), tmp_path)
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for language, code in blocks(page):
        if file := re.match(r"# (\w+\.py)\n", code):
            Path(file[1]).write_text(code)
        elif "keras.install()" in code:  # It changes what the whole process imports.
            subprocess.run([sys.executable, "-c", code], check=True)
        elif language == "python":
            for framework in re.findall(r"^import (keras|torch|openvino|cv2|tract)$", code, re.MULTILINE):
                pytest.importorskip(framework)
            exec(compile(code, page.name, "exec"), namespace)
        else:
            for line in code.replace("\\\n", " ").splitlines():
                run_command(line)


@each_page
def test_paths_exist(page):
    paths = re.findall(r"`((?:kerasimport|converters|fixtures|tests|benchmarks)/[\w./]*)`", page.read_text())
    assert [path for path in paths if not (ROOT / path).exists()] == []


@each_page
def test_links_lead_somewhere(page):
    targets = re.findall(
        r"\]\((?!https?:|#)([^)#]+)", re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    )
    assert [target for target in targets if not (page.parent / target).exists()] == []


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in readme] == []


@pytest.mark.parametrize("command", ["convert", "verify", "record", "inspect", "run"])
def test_help_has_an_example(command):
    assert f"  kerasimport {command} " in CliRunner().invoke(main, [command, "--help"]).output
