import numpy as np
import pytest
from scipy.stats import bootstrap, ttest_rel, wilcoxon

from ddcopt.comparing.gaps import Reference
from ddcopt.comparing.outcomes import RunOutcome, gap_row, gap_table
from ddcopt.comparing.statistics import by_instance, gap_summary, gaps_by, holm, paired
from ddcopt.objectives import MAKESPAN

KNOWN = {"a": Reference(100, "", 100), "b": Reference(100, "", 100), "c": Reference(100, "", 80)}


def table_of(*runs):
    rows = []
    for instance, method, makespan in runs:
        outcome = RunOutcome(
            status="feasible" if makespan else "timeout", seconds=1, value=makespan, rescued=0
        )
        rows.append(
            gap_row(
                instance,
                method,
                outcome,
                KNOWN.get(instance, Reference(100, "", 100, jobs=10 * len(instance))),
            )
        )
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


def table_for(**makespans):
    """Each method's makespans on as many instances, whose optimum is 100."""
    return table_of(*((f"i{n}", name, end) for name, ends in makespans.items() for n, end in enumerate(ends)))


def test_the_test_and_the_bootstrap_are_scipys_and_the_median_ignores_an_outlier():
    first, second = [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 1600], [130] * 11
    table = table_for(x=first, y=second)
    pair, differences = paired(table).iloc[0], (np.array(first) - second) / 100
    assert pair.p == pair.p_holm == pytest.approx(wilcoxon(differences).pvalue)
    interval = bootstrap([differences], np.mean, random_state=1).confidence_interval
    assert (pair.bootstrap_low, pair.bootstrap_high) == pytest.approx(interval, rel=0.3)
    assert pair.difference > 1 and pair["median"] == pytest.approx(-0.24)
    assert gap_summary(table).median_gap_min[0] == pytest.approx(0.06)


def test_holms_correction():
    assert list(holm(np.array([0.01, 0.04, 0.03, 0.005]))) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert list(holm(np.array([0.9, 0.6]))) == [1, 1]


@pytest.mark.parametrize(
    ("first", "second", "verdict"),
    [
        (range(101, 106), [120] * 5, "too few instances"),
        (range(101, 107), [120] * 6, "x"),
        ([120] * 6, range(101, 107), "y"),
        ([*range(101, 120), 1600], [120] * 20, "x"),  # the ranks decide, and not the mean
        (range(110, 131), [120] * 21, "no clear difference"),
        ([120] * 6, [120] * 6, "always equal"),
        ([110], [120], "too few instances"),
    ],
)
def test_verdicts(first, second, verdict):
    assert paired(table_for(x=first, y=second)).verdict[0] == verdict


def test_more_pairs_need_more_instances():
    pairs = paired(table_for(x=range(101, 107), y=[120] * 6, z=range(131, 137)))
    assert (pairs.p < 0.05).all() and set(pairs.verdict) == {"too few instances"}


def test_results_by_size():
    runs = [("s1", "x", 110), ("s1", "y", 120), ("large", "x", 150), ("large", "y", 120)]
    table = table_of(*runs)
    assert gaps_by(by_instance(table), "size")["size"].unique().tolist() == [
        "up to 30 jobs",
        "31 to 200 jobs",
    ]
    assert paired(table, "size")[["wins", "losses"]].to_numpy().tolist() == [[1, 0], [0, 1]]
