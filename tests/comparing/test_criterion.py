"""Tables for the objectives that add up over the jobs, and for deadlines."""

from pathlib import Path

import pytest

import ddcopt
from ddcopt.comparing.gaps import KnownOptima
from ddcopt.comparing.inputs import RunInputs, installed_software
from ddcopt.comparing.outcomes import attempt
from ddcopt.errors import UnsoundResult
from ddcopt.objectives import find_objective
from ddcopt.studies import check_study, gap_summary, read_study
from tests.support.cases import on_one_pool
from tests.support.studies import five, near_and_far, only_near

pytestmark = pytest.mark.usefixtures("empty_library")
FIGURES = ["method", "finish_by", "value", "optimum_min", "optimum_max", "excess_max"]


@pytest.fixture
def in_this_process(monkeypatch):
    """A study's runs take a second or more each to start. Its planning is the same without that."""

    def run(task, cancelled):
        method, rules = task.code.load(task.code.put_in_place())
        made = attempt(task.instance, method, **task.options, **rules)
        return made, RunInputs(software=installed_software())

    monkeypatch.setattr("ddcopt.comparing.runners.run_in_process", run)


def test_a_schedule_counts_under_later_deadlines_and_a_bound_under_earlier_ones():
    known = KnownOptima(find_objective("energy"), 3)
    known.add_schedule(50, 10, "fast")
    known.add_schedule(20, 30, "slow")
    known.add_bound(40, 15, "tight")
    known.add_bound(5, None, "free")
    ends = [(each.lower_bound, each.best_known) for each in map(known.under, (9, 15, 16, 30, None))]
    assert ends == [(40, None), (40, 50), (5, 50), (5, 20), (5, 20)]
    known.add_bound(21, 30, "wrong")
    with pytest.raises(UnsoundResult):
        known.under(30)


def test_each_policy_is_set_against_the_optimum_under_its_own_makespan():
    table = ddcopt.compare(near_and_far(), ["ff", only_near, "cpsat"], objective="inter-rack", workers=1)
    assert table[FIGURES].to_numpy().tolist() == [
        ["ff", 2, 3, 2, 2, 1],
        ["only_near", 6, 0, 0, 0, 0],
        ["cpsat", 2, 2, 2, 2, 0],
        ["cpsat", 6, 0, 0, 0, 0],
    ]


def test_one_deadline_holds_for_all_and_a_policy_can_miss_it(cli):
    options = {"objective": "inter-rack", "finish_by": "100%", "then": "latency", "workers": 1}
    ff, slow = ddcopt.compare(near_and_far(), ["ff", only_near], **options).itertuples()
    assert (ff.finish_by, ff.optimum_min, ff.excess_min, ff.second_value) == (4, 1, 2, 900_000)
    assert (slow.status, slow.makespan) == ("missed", 6) and "misses the deadline 4" in slow.reason
    outcome = cli("compare", "five", "--methods", "ff", "--finish-by", 5, "--workers", 1)
    assert (
        outcome.code == 0 and "missed" in outcome.out and "no schedule ends by the deadline 5" in outcome.out
    )


def test_flow_has_its_means():
    instance = on_one_pool(1, (40, 1), (4, 1))
    (row,) = ddcopt.compare(instance, "ff", objective="flow", workers=1).itertuples()
    assert (row.value, row.optimum_min, row.gap_max) == (84, 48, 0.75)
    assert (row.mean_flow, row.mean_wait, row.mean_bounded_slowdown) == (42, 20, pytest.approx(2.7))


def test_a_count_and_an_optimum_of_zero_are_shown_as_differences(cli):
    five().replace(jobs=[job.replace(due=6) for job in five().jobs]).write("due.json")
    printed = cli("compare", "due.json", "--methods", "ff", "--objective", "late", "--workers", 1).out
    assert " ff 1 7 0 1 " in " ".join(printed.split()) and "%" not in printed

    def remote(job, free):
        return ddcopt.heuristics.Placement({"cpu": "cpu", "memory": "far"}, remote_share=1)

    instance = near_and_far()
    cores, *others = instance.datacenter.pools
    local = instance.datacenter.replace(pools=[cores.replace(local_memory=3), *others])
    table = ddcopt.compare(instance.replace(datacenter=local), remote, objective="latency", workers=1)
    assert table["excess_min"][0] == 900_000 and any("no ratio" in note for note in table.attrs["notes"])


def test_a_study_under_own_makespans_resumes_and_has_a_report(cli, in_this_process):
    options = {"out": "study", "objective": "inter-rack", "parallel": 1}
    table = ddcopt.bench(near_and_far(), ["ff", only_near, "cpsat"], **options)
    compared = ddcopt.compare(near_and_far(), ["ff", only_near, "cpsat"], objective="inter-rack", workers=1)
    assert table[FIGURES].equals(compared[FIGURES]) and read_study("study")[FIGURES].equals(table[FIGURES])
    assert ddcopt.bench(near_and_far(), ["ff", only_near, "cpsat"], **options).attrs["ran"] == 0
    assert not any(check_study("study").values())
    assert cli("report", "study").code == 0
    assert "| ff | 3.0 | 1.0 | 2.0 |" in Path("report-files/values.md").read_text()


def test_a_study_finds_its_deadline_once_and_counts_a_miss_beside_the_mean(in_this_process):
    options = {"out": "study", "objective": "flow", "finish_by": "0%", "parallel": 1}
    table = ddcopt.bench(five(), "ff,cpsat", **options)
    assert table[["status", "finish_by"]].to_numpy().tolist() == [["missed", 6], ["optimal", 6]]
    assert list(gap_summary(read_study("study"))["failed_runs"]) == [1, 0]
    assert ddcopt.bench(five(), "ff,cpsat", **options).attrs["ran"] == 0


@pytest.mark.parametrize("options", [{}, {"orders": 5}, {"objective": "flow", "finish_by": 9}])
def test_auto_has_the_same_start_in_a_study_as_in_a_comparison(in_this_process, monkeypatch, options):
    starts = []

    def solve(instance, method, **keywords):
        if method == "auto":
            starts.append(keywords["start"].schedule)
            return keywords["start"].replace(method="auto")
        return ddcopt.solve(instance, method, **keywords)

    monkeypatch.setattr("ddcopt.comparing.outcomes.solve", solve)
    monkeypatch.setattr("ddcopt.comparing.planner.Study._needs_a_reference", lambda *_: False)
    compared = ddcopt.compare(five(), "auto,ff", workers=1, **options)
    ddcopt.bench(five(), "auto,ff", out="study", parallel=1, **options)
    assert len(starts) == 2 and starts[0] == starts[1]
    assert compared["makespan"][0] == compared["best_order" if "orders" in options else "makespan"][1]


def test_a_folder_keeps_its_study_of_each_objective(cli, in_this_process):
    flow = ddcopt.bench(five(), "ff,cpsat", out="study", objective="flow", parallel=1)
    makespan = ddcopt.bench(five(), "ff,cpsat", out="study", parallel=1)
    figures = ["method", "value", "optimum_min", "optimum_max"]
    assert read_study("study", objective="Flow")[figures].equals(flow[figures])
    assert read_study("study", all_runs=True)[figures].equals(makespan[figures])
    assert len(check_study("study")) == len(flow) + len(makespan)
    assert flow["optimum_min"][0] > makespan["optimum_min"][0] == 6
    outcome = cli("report", "study", "--objective", "energy")
    assert outcome.code == 2 and "no runs for the objective energy" in outcome.err


def test_earlier_runs_are_never_shown_under_another_deadline(in_this_process):
    other = five().replace(name="other")
    for instance, deadline in ((five(), 6), (five(), 9), (other, 6)):
        options = {"objective": "flow", "finish_by": deadline, "parallel": 1, "all_runs": True}
        assert set(ddcopt.bench(instance, "cpsat", out="study", **options)["finish_by"]) == {deadline}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--objective", "enrgy"], "did you mean 'energy'"),
        (["--finish-by", "soon"], "give a tick"),
        (["--then", "makespan"], "second objective"),
        (["--objective", "blocking", "--finish-by", 9], "takes no deadline"),
        (["--finish-by", 9, "--orders", 3], "with a deadline"),
    ],
)
def test_a_wrong_criterion_is_refused_before_any_run(cli, arguments, message):
    for command in (["compare"], ["bench", "--out", "study"]):
        outcome = cli(*command, "five", *arguments)
        assert outcome.code == 2 and message in outcome.err and not Path("study").exists()
