"""docs/functions.md lists the table. Run this file to bring it up to date."""

from collections import defaultdict
from pathlib import Path

from kerasimport.dialects import canonical
from kerasimport.dialects.table import functions

PAGE = Path(__file__).resolve().parents[2] / "docs" / "functions.md"
HEADER = "| Module | Functions |\n|---|---|\n"


def page_with_current_table():
    modules = defaultdict(list)
    for name in sorted(functions(), key=str.lower):
        module, _, function = name.rpartition(".")
        if module.startswith("keras.applications."):
            module, function = "keras.applications", f"{module.rpartition('.')[2]}.{function}"
        modules[module].append(function)
    rows = [f"| `{module}` | {', '.join(modules[module])} |\n" for module in sorted(modules, key=str.lower)]
    return PAGE.read_text().partition(HEADER)[0] + HEADER + "".join(rows)


def test_the_page_is_current():
    assert PAGE.read_text() == page_with_current_table(), f"Run `python {Path(__file__).name}`."


def test_each_listed_name_is_reachable():
    assert [name for name in functions() if canonical(name) != name and not name.startswith("Tensor.")] == []


if __name__ == "__main__":
    PAGE.write_text(page_with_current_table())
