import ast
import re
from pathlib import Path

import pyomo.environ as pyo
import pytest

from ddcopt.exact.milp.grid import Grid
from ddcopt.exact.milp.solving import FORMULATIONS
from ddcopt.problem.tables import Problem
from tests.support.cases import two_jobs

ROOT = Path(__file__).parents[2]
every_page = pytest.mark.parametrize("page", sorted(ROOT.glob("models/*.md")), ids=lambda page: page.name)


def headings(page):
    lines = re.findall(r"^### (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {name for line in lines for name in re.findall(r"`(\w+)`", line)}


@pytest.fixture(scope="module")
def functions():
    trees = (ast.parse(path.read_bytes()) for path in ROOT.glob("ddcopt/**/*.py"))
    return {node.name for tree in trees for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)}


@every_page
def test_each_heading_names_a_function(page, functions):
    assert headings(page) or page.name == "README.md"
    assert headings(page) - functions == set()


@pytest.mark.parametrize(
    ("method", "page"), [("milp-time", "time-indexed.md"), ("milp-flow", "continuous-time.md")]
)
def test_each_constraint_of_a_milp_has_a_heading(method, page):
    model = FORMULATIONS[method](Grid(Problem(two_jobs()), 128, 0)).model
    built = {rows.name for rows in model.component_objects(pyo.Constraint)}
    assert built and built - headings(ROOT / "models" / page) == set()
