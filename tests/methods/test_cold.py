import pytest

import ddcopt
from ddcopt.backends.run import Options, Run
from ddcopt.problem.tables import Problem
from tests.support.brute_force import solved_random_instance
from tests.support.runs import feasible_cases, solved_crowded_instance

SOURCES = {"cpsat": "CP-SAT", "milp-time": "milp-time", "milp-flow": "milp-flow"}


@pytest.mark.parametrize("method", SOURCES)
def test_a_cold_formulation_finds_and_proves_the_optimum_alone(method):
    for instance, optimum in feasible_cases([1, 2, 4, 5, 7, 8]):
        result = ddcopt.solve(instance, method, cold=True, workers=1)
        assert (result.status, result.makespan) == ("optimal", optimum)
        assert result.certificate is None and result.options["cold"]
        assert {step.schedule_source for step in result.history} <= {None, SOURCES[method]}
        assert {step.bound_source for step in result.history} <= {None, SOURCES[method]}
        assert result.stats["variables"] > 0 and result.stats["constraints"] > 0


@pytest.mark.parametrize("method", SOURCES)
def test_a_cold_solve_on_a_far_clock_reports_in_the_instances_ticks(method):
    instance, optimum = solved_random_instance(1)
    far = instance.replace(jobs=[job.replace(release=job.release + 10**9) for job in instance.jobs])
    result = ddcopt.solve(far, method, cold=True, workers=1)
    assert (result.status, result.makespan) == ("optimal", optimum + 10**9)
    assert result.options["horizon"] >= result.makespan
    if method != "cpsat":
        assert 10**9 <= result.stats["root_bound"] <= result.makespan
    assert ddcopt.solve(instance.replace(jobs=[]), method, cold=True).status == "optimal"


def test_only_a_formulation_without_a_start_can_be_cold():
    instance, _ = solved_crowded_instance(0)
    with pytest.raises(ddcopt.InputError, match="one formulation alone"):
        ddcopt.solve(instance, cold=True)
    with pytest.raises(ddcopt.InputError, match="no starting schedule"):
        ddcopt.solve(instance, "cpsat", cold=True, start=ddcopt.solve(instance, "ff"))


def test_the_history_ends_at_the_result_and_survives_a_file(tmp_path):
    instance, optimum = solved_crowded_instance(0)
    result = ddcopt.solve(instance, "cpsat", workers=1, out=tmp_path / "result.json")
    last = result.history[-1]
    assert (last.value, last.bound) == (optimum, optimum)
    assert (last.schedule_source, last.bound_source) == (result.schedule_source, result.bound_source)
    assert result.history[1].schedule_source == "list scheduling"
    assert ddcopt.read_result(tmp_path / "result.json") == result
    assert ddcopt.solve(instance, "cpsat", start=result).schedule_source == "the starting schedule"
    assert ddcopt.solve(instance, "bf").schedule_source == "bf"
    value, bound = ddcopt.reports.plot_history(tmp_path / "result.json").lines
    assert value.get_ydata()[-1] == bound.get_ydata()[-1] == optimum
    assert ddcopt.plot(instance, result, history=True).figure.axes[-1].get_xlabel() == "wall time (s)"


def test_a_history_stays_short_and_keeps_its_last_step():
    run = Run(Problem(solved_crowded_instance(0)[0]), Options())
    for bound in range(5000):
        run.offer_bound(bound, "a test")
    assert len(run.history) < 500 and run.history[-1].bound == 4999
