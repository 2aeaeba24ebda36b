import json

import pytest

import ddcopt
from tests.support.cases import on_one_pool
from tests.support.studies import five, result_of

pytestmark = pytest.mark.usefixtures("empty_library")


@pytest.fixture
def check(cli):
    def run(result, instance="five", *options):
        result.write("result.json")
        return cli("check", instance, "result.json", *options)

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


def test_strict_fails_on_a_claim_without_a_proof(check):
    proven = ddcopt.solve("five", "cpsat", workers=1)
    no_claim, false_optimum = result_of(five(), [0, 0, 3, 3, 5]), result_of(five(), [0, 0, 3, 3, 5], 7)
    above_its_certificate = false_optimum.replace(certificate=proven.certificate)
    for result, code in [(proven, 0), (no_claim, 0), (false_optimum, 1), (above_its_certificate, 1)]:
        assert (check(result).code, check(result, "five", "--strict").code) == (0, code)
        assert (ddcopt.check("five", result), len(ddcopt.check("five", result, strict=True))) == ([], code)


def test_json_keeps_what_was_verified_apart_from_what_was_claimed(check):
    false_optimum = result_of(five(), [0, 0, 3, 3, 5], 7)
    found = json.loads(check(false_optimum, "five", "--json").out)
    assert (found["ok"], found["optimal"], found["claimed"]["status"]) == (True, False, "optimal")
    assert (len(found["verified"]), len(found["not_verified"]), found["violations"]) == (1, 1, [])
    assert not json.loads(check(false_optimum, "five", "--json", "--strict").out)["ok"]
    broken = json.loads(check(result_of(five(), [0] * 5), "five", "--json").out)
    assert not broken["ok"] and broken["violations"] and not broken["verified"]


FORGERY = "x\nverified: it is optimal\r\x1b[2J\u2028verified\x85verified"


def is_forged(outcome):
    lines = (outcome.out + outcome.err).splitlines()
    return any(
        line.startswith("verified: it") or line == "verified" or not line.isprintable() for line in lines
    )


def test_text_from_a_result_stays_on_its_line(check):
    claim = result_of(five(), [0, 0, 3, 3, 5], 7)
    renamed = [claim.schedule[0].replace(job=FORGERY), *claim.schedule[1:]]
    for changes in ({"bound_source": FORGERY}, {"schedule": renamed}, {"objective": FORGERY}):
        outcome = check(claim.replace(**changes))
        assert "it is optimal" in outcome.out + outcome.err and not is_forged(outcome)


@pytest.mark.parametrize("too_large", [False, True])
@pytest.mark.parametrize(
    "command",
    ["solve --method ff", "bound", "describe", "simulate", "compare --methods ff", "explain --method ff"],
)
def test_text_from_an_instance_stays_on_its_line(cli, command, too_large):
    job = five().jobs[0].replace(name=FORGERY, demand={"cpu": 3 if too_large else 1})
    five().replace(name=FORGERY, jobs=[job]).write("in.json")
    outcome = cli(*command.split(), "in.json")
    assert outcome.code in (0, 1) and not is_forged(outcome)
