"""Orders, disciplines and durations in tables, and the gap in its two parts."""

import json
from itertools import permutations
from pathlib import Path

import pytest

import ddcopt
from ddcopt.studies import check_study, read_study
from tests.support.studies import five

pytestmark = pytest.mark.usefixtures("library")
ORDER = "def key(job):\n    return ['j0', 'j2', 'j3', 'j1', 'j4'].index(job.name)\n"


def test_each_combination_of_rules_is_a_row_that_solve_repeats():
    instance = ddcopt.generate("cxl", jobs=10, batch=True, seed=3)
    rules = {"order": "own, Longest", "queue": ["greedy", "fcfs"], "durations": "exact,unknown"}
    table = ddcopt.compare(instance, "ff,search", time_limit=0.2, workers=1, **rules)
    policies = table[table["method"] == "ff"]
    assert len(policies) == len(table) - 1 == 8 and policies["makespan"].nunique() > 1
    for row in policies.itertuples():
        alone = ddcopt.solve(instance, "ff", order=row.order, queue=row.queue, durations=row.durations)
        assert row.makespan == alone.makespan
        assert row.used_durations == (row.order == "longest" and row.durations == "exact")


def test_the_gap_splits_into_order_and_placement(cli):
    (row,) = ddcopt.compare("five", "ff", orders=8).itertuples()
    ends = [ddcopt.solve(five().replace(jobs=jobs), "ff").makespan for jobs in permutations(five().jobs)]
    assert (row.makespan, row.best_order, row.shuffles) == (7, min(ends), 8)
    assert min(ends) <= row.shuffled_mean <= max(ends)
    assert (row.order_gap_min, row.placement_gap_max) == (1 / 6, 0)
    printed = cli("compare", "five", "--methods", "ff", "--orders", 8).out
    assert "+ placement, at most" in printed and "upper limit on what placement costs" in printed


def test_the_parts_add_up_at_both_ends_of_an_open_gap():
    (row,) = ddcopt.compare("three", "ff", orders=4).itertuples()
    assert (row.placement_gap_min, row.placement_gap_max) == (0, 0.25)
    assert (row.order_gap_min, row.order_gap_max) == (row.gap_min, row.gap_max - 0.25)


def test_a_search_that_the_time_limit_cuts_short_says_so():
    table = ddcopt.compare("five", "ff", orders=100_000, time_limit=0.3)
    assert table["orders_cut_short"][0] and any("cut short" in note for note in table.attrs["notes"])


def test_a_study_keeps_the_rules_in_its_keys_and_its_report_draws_the_split(cli):
    def runs_made(**options):
        return ddcopt.bench("sweep.toml", out="study", **options).attrs["ran"]

    Path("mine.py").write_text(ORDER)
    Path("sweep.toml").write_text('instances = "five"\nmethods = "ff"\norder = "own,mine.py:key"\norders = 3')
    assert (runs_made(), runs_made()) == (2, 0)
    Path("mine.py").write_text(ORDER + "# changed\n")
    assert runs_made() == 1
    table = read_study("study")
    assert table[["order", "makespan", "best_order"]].to_numpy().tolist() == [
        ["own", 7, 6],
        ["mine.py:key", 6, 6],
    ]
    assert cli("report", "study").code == 0 and Path("report-files/order-and-placement.pdf").exists()
    assert "ff \\[order=mine.py:key\\]" in Path("report-files/order-and-placement.md").read_text()

    file = Path("study", table["file"][0])
    document = json.loads(file.read_text())
    document["best_order"]["makespan"] = 5
    file.write_text(json.dumps(document))
    assert read_study("study")["status"][0] == "damaged" and any(check_study("study").values())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--order", "lonest"], "did you mean 'longest'"),
        (["--order", "gone.py:key"], "gone.py"),
        (["--queue", "lifo"], "unknown queue"),
        (["--durations", "estimated"], "estimated:F"),
        (["--orders", -1], "number of random orders"),
        (["--orders", 3, "--objective", "blocking"], "cannot be used for blocking"),
        (["--queue", "easy", "--objective", "blocking"], "jobs that wait"),
    ],
)
def test_wrong_rules_are_refused_before_any_run(cli, arguments, message):
    for command in (["compare"], ["bench", "--out", "study"]):
        outcome = cli(*command, "five", *arguments)
        assert outcome.code == 2 and message in outcome.err and not Path("study").exists()
