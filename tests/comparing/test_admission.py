import json
import signal
from functools import partial
from pathlib import Path

import pytest

import ddcopt
from ddcopt.checking.schedules import check_claims
from ddcopt.objectives.blocking import KNOWS_THE_FUTURE
from ddcopt.studies import best_admission
from tests.support.admission import solved_admission
from tests.support.cases import on_one_pool

# Every policy takes the first job, which then shuts out the other three.
TRAP = on_one_pool(4, (100, 4), (5, 4, 1), (5, 4, 6), (5, 4, 11))
compare_blocking = partial(ddcopt.compare, objective="blocking")
every_method = pytest.mark.parametrize("method", ["auto", "cpsat", "milp"])


@every_method
def test_agrees_with_brute_force(method):
    for seed in range(60, 80):
        instance, optimum = solved_admission(seed)
        result = best_admission(instance, method, time_limit=600, workers=1)
        assert (result.status, result.admitted, result.inter_rack_jobs) == ("optimal", *optimum), seed
        assert (result.admitted_bound, result.inter_rack_bound) == optimum


@every_method
@pytest.mark.parametrize(
    ("instance", "dropped"),
    [
        (TRAP, ("j0",)),
        (on_one_pool(1), ()),
        (on_one_pool(2, (10, 2), (5, 2, 10)), ()),
        (on_one_pool(64, (1, 65), (1, 1)), ("j0",)),
        (on_one_pool(64, (1, 65)), ("j0",)),
    ],
)
def test_small_inputs(method, instance, dropped):
    result = best_admission(instance, method, workers=1)
    assert (result.status, result.dropped) == ("optimal", dropped)


def test_the_result_as_a_file_and_a_table(tmp_path):
    result = best_admission(TRAP, workers=1)
    result.write(tmp_path / "best.json")
    saved = json.loads((tmp_path / "best.json").read_text())
    assert (saved["format"], saved["admitted"], saved["dropped"]) == ("ddcopt-admission/1", 3, ["j0"])
    assert list(result.to_frame()["start"]) == [1, 6, 11]
    assert result.blocking == result.blocking_bound == 0.25


def test_without_the_exact_model_there_is_still_a_bound_and_a_selection_above_the_policies(monkeypatch):
    monkeypatch.setattr("ddcopt.exact.admission.MAX_ARCS", 0)
    instance = ddcopt.generate("risa", jobs=200, racks=1)
    table = compare_blocking(instance, "risa,risa-bf,nalb,bf", time_limit=600, workers=1).set_index("method")
    best, policies = table.iloc[-1], table.iloc[:-1]
    assert best.admitted > policies.admitted.max()
    assert best.excess_min == 0 and best.excess_max < best.blocking / 4
    with pytest.raises(ddcopt.MethodRefused, match="auto"):
        best_admission(instance, "milp")


def test_the_policies_rows_are_the_simulators(monkeypatch):
    instance = ddcopt.generate("risa", jobs=120, racks=2, units=32)
    monkeypatch.setattr("ddcopt.exact.admission.MAX_ARCS", 0)
    table = compare_blocking(instance, "nulb,risa", workers=1).set_index("method")
    for policy in ("nulb", "risa"):
        run = ddcopt.simulate(instance, policy)
        assert table.blocking[policy] == pytest.approx(run.blocking) and run.blocking > 0
        assert table.inter_rack[policy] == pytest.approx(run.inter_rack)


def test_the_command_shows_each_policy_beside_the_optimum(cli, tmp_path):
    TRAP.write(tmp_path / "trap.json")
    outcome = cli("compare", tmp_path / "trap.json", "--objective", "blocking", "--workers", 1)
    lines = {words[1]: words[2:6] for words in map(str.split, outcome.out.splitlines()) if len(words) == 8}
    assert outcome.code == 0
    assert lines["ff"] == lines["score"] == ["4", "1", "75.0%", "50.0%"]
    assert lines["optimum"] == ["4", "3", "25.0%", "0.0%"]
    assert KNOWS_THE_FUTURE in " ".join(outcome.out.split())


def test_a_policy_that_fails_keeps_its_row():
    def broken(job, free):
        raise KeyError("rack")

    table = compare_blocking(TRAP, [broken, "ff"], workers=1).set_index("method")
    assert list(table.index) == ["broken", "ff", "optimum"]
    assert list(table.blocking.isna()) == [True, False, False] and "KeyError" in table.reason["broken"]


def test_a_failed_row_is_printed_without_figures(cli, tmp_path):
    TRAP.write(tmp_path / "in.json")
    (tmp_path / "mine.py").write_text("def place(job, free):\n    raise KeyError\n")
    methods = f"{tmp_path / 'mine.py'}:place"
    outcome = cli("compare", tmp_path / "in.json", "--objective", "blocking", "--methods", methods)
    assert outcome.code == 1 and outcome.out.splitlines()[2].split()[-5:-1] == ["-"] * 4


def test_ctrl_c_keeps_the_rows_and_calls_nothing_optimal(monkeypatch):
    monkeypatch.setattr(
        "ddcopt.methods.auto.offer_pooled_bounds", lambda *_, **__: signal.raise_signal(signal.SIGINT)
    )
    table = compare_blocking([TRAP, on_one_pool(1, (1, 1))], "ff", workers=1)
    assert table.attrs["interrupted"] and list(table.method) == ["ff", "best known"]
    assert (table.excess_min[0], table.excess_max[0]) == (0, 0.75)


def test_bad_input():
    chained = TRAP.replace(jobs=[TRAP.jobs[0], TRAP.jobs[1].replace(after=["j0"])])
    with pytest.raises(ddcopt.InputError, match="j1 has `after`"):
        best_admission(chained)
    with pytest.raises(ddcopt.InputError, match="auto, cpsat, milp"):
        compare_blocking(TRAP, "ff,search")


def test_a_study_and_its_report(cli, empty_library):
    TRAP.write("trap.json")
    outcome = cli("bench", "trap.json", "--objective", "blocking", "--methods", "ff", "--out", "study")
    assert outcome.code == 0 and "50.0%" in outcome.out
    table, compared = ddcopt.studies.read_study("study"), compare_blocking(TRAP, "ff", workers=1)
    columns = ["offered", "admitted", "blocking", "excess_min", "excess_max", "inter_rack"]
    assert table[columns].equals(compared[columns].head(1))
    assert cli("report", "study").code == 0
    assert (
        "the optimum drops" in Path("report.html").read_text() and Path("report-files/worst-1.pdf").exists()
    )


def test_a_result_for_blocking_is_no_record_and_no_start_for_the_makespan(library):
    result = ddcopt.solve("five", "ff", objective="blocking")
    assert (result.value, result.dropped, result.makespan) == (3, ("j2", "j3", "j4"), 3)
    assert [verdict.outcome for verdict in ddcopt.studies.improve_records([result])] == ["skipped"]
    with pytest.raises(ddcopt.InputError, match="is for blocking"):
        ddcopt.solve("five", start=result)


@pytest.mark.parametrize(
    "change",
    [
        {"value": 0},
        {"dropped": ["j0", "j0"], "value": 2},
        {"dropped": []},
        {"value_bound": 2},
        {"value_bound": 0},
        {"lower_bound": 16},
        {"status": "infeasible"},
    ],
)
def test_the_checker_notices_a_changed_result(change):
    result = ddcopt.solve(TRAP, objective="blocking", workers=1)
    assert check_claims(TRAP, result) == [] != check_claims(TRAP, result.replace(**change))


def test_the_checker_lets_no_job_wait():
    result = ddcopt.solve(TRAP, objective="blocking", workers=1)
    *early, last = result.schedule
    late = result.replace(schedule=[*early, last.replace(start=12, end=17)], makespan=17)
    assert check_claims(TRAP, late) == ["job j3 starts at 12, after its release at 11"]
