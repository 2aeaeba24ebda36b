import pytest
from scipy.stats import ttest_rel

from ddcopt.comparing.gaps import Reference
from ddcopt.comparing.outcomes import RunOutcome, gap_row, gap_table
from ddcopt.comparing.statistics import gap_summary, paired
from ddcopt.objectives import MAKESPAN

KNOWN = {"a": Reference(100, "", 100), "b": Reference(100, "", 100), "c": Reference(100, "", 80)}


def table_of(*runs):
    rows = []
    for instance, method, makespan in runs:
        outcome = RunOutcome(status="feasible" if makespan else "timeout", seconds=1, value=makespan)
        rows.append(gap_row(instance, method, outcome, KNOWN[instance]))
    return gap_table(rows, MAKESPAN)


def test_proven_and_open_gaps_are_averaged_apart():
    summary = gap_summary(table_of(("a", "x", 100), ("b", "x", 120), ("c", "x", 100))).iloc[0]
    assert (summary.proven_instances, summary.proven_gap) == (2, pytest.approx(0.1))
    assert (summary.open_instances, summary.open_gap_min, summary.open_gap_max) == (1, 0, 0.25)
    assert summary.optimal == 1  # matching the best known schedule of c proves nothing


def test_seeds_are_averaged_before_instances_and_failures_are_counted():
    runs = ("a", "x", 100), ("a", "x", 140), ("b", "x", 160), ("b", "x", None), ("a", "y", None)
    summary = gap_summary(table_of(*runs)).set_index("method")
    assert summary.loc["x", "gap_min"] == pytest.approx(0.4)
    assert summary["failed_runs"].to_dict() == {"x": 1, "y": 1}
    assert summary["instances"].to_dict() == {"x": 2, "y": 0}


def test_the_paired_interval_is_that_of_scipy():
    first, second = [110, 130, 150], [120, 130, 110]
    runs = [*zip("abc", "xxx", first, strict=True), *zip("abc", "yyy", second, strict=True)]
    pair = paired(table_of(*runs)).iloc[0]
    expected = ttest_rel(first, second).confidence_interval()
    assert (pair.low, pair.high) == pytest.approx((expected.low / 100, expected.high / 100))
    assert (pair.wins, pair.ties, pair.losses) == (1, 1, 1)


def test_a_pair_is_compared_only_where_both_have_a_schedule():
    pair = paired(table_of(("a", "x", 110), ("a", "y", 100), ("b", "x", 900), ("b", "y", None))).iloc[0]
    assert (pair.instances, pair.difference) == (1, pytest.approx(0.1))
