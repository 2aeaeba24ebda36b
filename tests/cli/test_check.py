import pytest

import ddcopt
from tests.support.cases import on_one_pool
from tests.support.studies import five, result_of

pytestmark = pytest.mark.usefixtures("empty_library")


@pytest.fixture
def check(cli):
    def run(result, instance="five"):
        result.write("result.json")
        return cli("check", instance, "result.json")

    return run


def test_a_certificate_proves_optimality_without_a_solver(check):
    outcome = check(ddcopt.solve("five", "cpsat", workers=1))
    assert outcome.code == 0 and "not verified" not in outcome.out
    assert "no schedule ends before 6" in outcome.out and "verified: the schedule is optimal" in outcome.out


def test_a_solvers_word_is_not_called_verified(check):
    outcome = check(result_of(five(), [0, 0, 3, 3, 5], 7).replace(bound_source="CP-SAT"))
    assert outcome.code == 0
    assert "not verified: that it is optimal; that rests on CP-SAT" in outcome.out


def test_a_certificate_that_claims_too_much_fails(check):
    certificate = ddcopt.solve("five", "cpsat", workers=1).certificate
    outcome = check(result_of(five(), [0, 0, 3, 3, 5], 7).replace(certificate={**certificate, "bound": 7}))
    assert outcome.code == 1 and "verified" not in outcome.out


@pytest.mark.parametrize("certificate", [{}, {"bound": 7}, {"kind": "magic", "bound": 7}])
def test_a_certificate_that_proves_nothing_fails(check, certificate):
    outcome = check(result_of(five(), [0, 0, 3, 3, 5], 7).replace(certificate=certificate))
    assert outcome.code == 1 and "certificate" in outcome.out


def test_every_violation_is_listed(check):
    outcome = check(result_of(five(), [0] * 5).replace(makespan=2))
    assert outcome.code == 1
    assert "pool cpu" in outcome.out and "the last job ends at 3" in outcome.out


def test_a_claim_of_infeasibility_is_tested(check):
    on_one_pool(64, (1, 65)).write("in.json")
    claim = ddcopt.Result(status="infeasible")
    assert check(claim, "in.json").out.startswith("verified: the instance is infeasible")
    assert "every job has an allowed placement" in check(claim).out
    assert check(claim).code == check(claim, "in.json").code == 1


def test_swapped_arguments_are_bad_input(cli):
    result_of(five(), [0, 0, 3, 3, 5]).write("result.json")
    outcome = cli("check", "result.json", "library/five.json")
    assert outcome.code == 2 and "ddcopt-result/1" in outcome.err
