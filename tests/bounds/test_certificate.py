import json
import subprocess
import sys

import pytest

import ddcopt
from ddcopt.bounds.certificate import verify_certificate
from ddcopt.bounds.sequence import BoundSequence
from tests.support.cases import CASES
from tests.support.runs import new_run

INSTANCE = CASES / "bench/risa-20-1.json"


@pytest.fixture
def run():
    run = new_run(ddcopt.load(INSTANCE))
    BoundSequence(run).patterns(600)
    run.certificate = json.loads(json.dumps(run.certificate))
    return run


def test_it_proves_its_bound_and_no_more(run):
    assert verify_certificate(run.problem, run.certificate) == []
    (flaw,) = verify_certificate(run.problem, run.certificate | {"bound": run.certificate["bound"] + 1})
    assert "proves only 241" in flaw


def test_it_fails_on_an_easier_instance(run):
    instance = run.problem.instance
    assert verify_certificate(new_run(instance.replace(jobs=instance.jobs[:15])).problem, run.certificate)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda block: block.update(node="nowhere"), "has no"),
        (lambda block: block.update(units=[0] * len(block["units"])), "greater than or equal to 1"),
        (lambda block: block.update(units=[1] * len(block["units"])), "cells"),
        (lambda block: block["items"][0].append(1), "one amount in each item"),
        (lambda block: block["items"][0].__setitem__(-1, -5), "greater than or equal to 0"),
        (lambda block: block["items"][0].__setitem__(-1, 0.5), "integer"),
        (lambda block: [item.__setitem__(-1, 2**62 - 1) for item in block["items"]], "too large"),
    ],
)
def test_a_damaged_block_is_named(run, change, message):
    change(run.certificate["prices"][0]["blocks"][0])
    assert message in " ".join(verify_certificate(run.problem, run.certificate))


def test_checking_loads_no_solver(run, tmp_path):
    result = ddcopt.solve(INSTANCE, "ff").replace(lower_bound=241, certificate=run.certificate)
    result.write(tmp_path / "result.json")
    code = (
        "import sys, ddcopt; assert ddcopt.check(*sys.argv[1:]) == [];"
        "assert not {'highspy', 'ortools', 'pyomo', 'numba'} & sys.modules.keys()"
    )
    subprocess.run([sys.executable, "-c", code, INSTANCE, tmp_path / "result.json"], check=True)
