"""The notebooks as they are stored. `pytest --nbmake notebooks` runs them."""

import ast
import json
import re
from pathlib import Path

import pytest

import ddcopt

COURSE = Path(__file__).parents[2] / "notebooks"


def number_of(path):
    return int(path.name.split("-")[0])


LESSONS = sorted(COURSE.glob("*.ipynb"), key=number_of)
NOTEBOOKS = [*LESSONS, *sorted(COURSE.glob("solutions/*.ipynb"))]


def name_of(path):
    return path.relative_to(COURSE).as_posix()


def code_cells(path):
    return [cell for cell in json.loads(path.read_bytes())["cells"] if cell["cell_type"] == "code"]


def code_of(path):
    if path.suffix == ".py":
        return path.read_text(encoding="utf-8")
    return "\n".join("".join(cell["source"]) for cell in code_cells(path))


def test_the_readme_lists_every_lesson():
    linked = re.findall(r"\]\((\S+\.ipynb)\)", (COURSE / "README.md").read_text(encoding="utf-8"))
    assert linked == [path.name for path in LESSONS]
    assert len(linked) == 10


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_a_notebook_is_stored_run_small_and_clean(path):
    cells = code_cells(path)
    assert [cell["execution_count"] for cell in cells] == list(range(1, len(cells) + 1))
    assert path.stat().st_size < 250_000
    for output in (output for cell in cells for output in cell["outputs"]):
        assert output["output_type"] != "error"
        assert output.get("name") != "stderr"
        text = json.dumps(
            {kind: value for kind, value in output.get("data", output).items() if "png" not in kind}
        )
        assert not re.search(r"/(home|root|tmp|work|Users)/|site-packages|widget-view", text)
        assert not re.search(r"\b(NaN|nan|NaT|Traceback)\b|<NA>", text)
        assert not re.search(r"<(Figure|Axes)", text) or "image/png" in output["data"]


@pytest.mark.parametrize("path", NOTEBOOKS, ids=name_of)
def test_links_lead_to_files(path):
    cells = json.loads(path.read_bytes())["cells"]
    prose = "\n".join("".join(cell["source"]) for cell in cells if cell["cell_type"] == "markdown")
    for target in re.findall(r"\]\((\.\.?/[^)#]+)", prose):
        assert (path.parent / target).exists()


@pytest.mark.parametrize("path", LESSONS, ids=name_of)
def test_every_exercise_has_a_check_and_a_solution(path):
    asked = re.findall(r'\bcheck\("(\w+)"', code_of(path))
    solved = re.findall(r'\brequire\("(\w+)"', code_of(COURSE / "solutions" / path.name))
    tests = code_of(COURSE / "course" / "exercises" / f"notebook{number_of(path)}.py")
    assert asked
    letters = re.findall(r"def exercise_(\w+)", tests)
    assert asked == solved == [f"{number_of(path)}{letter}" for letter in letters]


@pytest.mark.parametrize("path", [*NOTEBOOKS, *sorted(COURSE.glob("course/**/*.py"))], ids=name_of)
def test_only_the_public_api_is_used(path):
    code = code_of(path)
    used = re.findall(r"\bddcopt(?:\.\w+)+", code)
    for node in ast.walk(ast.parse(code)):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ddcopt"):
            used += [f"{node.module}.{alias.name}" for alias in node.names]
    for dotted in used:
        owner = ddcopt
        for name in dotted.split(".")[1:]:
            assert name in owner.__all__, dotted
            owner = getattr(owner, name)
