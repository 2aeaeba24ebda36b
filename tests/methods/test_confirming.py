import importlib.util
import signal
from pathlib import Path

import pytest

import ddcopt
from ddcopt.comparing.library import list_instances, take_in
from ddcopt.comparing.records import find_record
from ddcopt.exact.sat.refuting import SOURCE
from ddcopt.methods import confirming
from tests.support.cases import on_one_pool
from tests.support.runs import feasible_cases
from tests.support.studies import five, result_of


@pytest.mark.parametrize("first", ["CP-SAT", "milp-time", "price tree", SOURCE])
def test_a_true_optimum_is_confirmed_and_a_false_one_contradicted(first):
    answers = set()
    for instance, optimum in feasible_cases(range(7)):
        greedy = ddcopt.solve(instance, "ff")
        claim = greedy.replace(status="optimal", lower_bound=greedy.makespan, bound_source=first)
        answer = ddcopt.confirm(instance, claim)
        assert (answer.by == SOURCE, bool(answer)) == (first != SOURCE, greedy.makespan == optimum)
        if not answer:
            assert optimum <= answer.shorter.makespan < claim.makespan
            assert ddcopt.check(instance, answer.shorter) == []
        answers.add(answer.status)
    assert answers == {"confirmed", "contradicted"}


@pytest.mark.parametrize("first", ["CP-SAT", SOURCE])
def test_jobs_long_before_the_others_stay_in_a_shorter_schedule(first):
    far = 1_700_000_000
    instance = on_one_pool(2, (5, 1), *[(work, 1, far) for work in (3, 3, 2, 2, 2)])
    late = result_of(instance, [0, far, far, far + 3, far + 3, far + 5], far + 7).replace(bound_source=first)
    shorter = ddcopt.confirm(instance, late).shorter
    assert (shorter.makespan, ddcopt.check(instance, shorter)) == (far + 6, [])
    assert ddcopt.confirm(instance, shorter.replace(bound_source=first)).status == "confirmed"
    empty = instance.replace(jobs=[])
    assert ddcopt.confirm(empty, ddcopt.solve(empty, "ff").replace(bound_source=first))


def test_a_time_limit_or_a_signal_ends_the_attempt(monkeypatch):
    instance = ddcopt.load("cxl-mixed-100-1")
    best = ddcopt.studies.best_known(instance)
    assert ddcopt.confirm(instance, best, time_limit=0.01).status == "not confirmed in time"
    decide = confirming.decide_by_sat

    def interrupted(*arguments):
        signal.raise_signal(signal.SIGINT)
        return decide(*arguments)

    monkeypatch.setattr(confirming, "decide_by_sat", interrupted)
    answer = ddcopt.confirm(instance, best, time_limit=600)
    assert (answer.status, answer.interrupted) == ("not confirmed in time", True)


def test_too_many_jobs_are_refused_by_name():
    instance = on_one_pool(3, *[(1, 2)] * 101)
    answer = ddcopt.confirm(instance, result_of(instance, range(101)))
    assert answer.status == "not confirmed in time" and "up to 100 jobs" in answer.reason


def test_the_command_tells_its_answers_apart(empty_library, cli):
    result_of(five(), [0, 0, 3, 3, 5], 7).write("false.json")
    result_of(five(), [0] * 5).write("overfull.json")
    outcome = cli("confirm", "five", "false.json", "--out", "shorter.json")
    assert outcome.code == 1 and "contradicted: " in outcome.out
    outcome = cli("confirm", "five", "shorter.json")
    assert outcome.code == 0 and "no schedule ends before 6" in outcome.out
    outcome = cli("confirm", "five", "overfull.json")
    assert outcome.code == 2 and "not valid" in outcome.err


def test_the_script_corrects_a_false_record_and_confirms_a_true_one(empty_library, cli):
    spec = importlib.util.spec_from_file_location(
        "script", Path(__file__).parents[2] / "instances/confirm.py"
    )
    spec.loader.exec_module(script := importlib.util.module_from_spec(spec))
    instance = ddcopt.load("five")
    take_in(instance, result_of(instance, [0, 0, 3, 3, 5], 7), trust_solver=True)
    with pytest.raises(SystemExit, match="false optima"):
        script.main([])
    assert (find_record(instance).makespan, find_record(instance).lower_bound) == (6, None)
    proof = result_of(instance, [0, 3, 0, 2, 4], 6).replace(bound_source="CP-SAT")
    take_in(instance, proof, trust_solver=True)
    assert list_instances("five")["confirmed_by"].isna().all()
    script.main([])
    assert list_instances("five")[["proved_by", "confirmed_by"]].to_numpy().tolist() == [["CP-SAT", SOURCE]]
    assert SOURCE in cli("instances").out
