import numpy as np
import pytest
from scipy.stats import wilcoxon

from ddcopt.comparing.gaps import Reference
from ddcopt.comparing.outcomes import RunOutcome, gap_row, gap_table
from ddcopt.comparing.statistics import by_instance, gap_summary, gaps_by, holm, paired
from ddcopt.objectives import FLOW, MAKESPAN
from ddcopt.reports.study_tables import pairs_table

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


def test_a_pair_is_compared_only_where_both_have_a_schedule():
    pair = paired(table_of(("a", "x", 110), ("a", "y", 100), ("b", "x", 900), ("b", "y", None))).iloc[0]
    assert (pair.instances, pair.difference) == (1, pytest.approx(0.1))


def table_for(**makespans):
    """Each method's makespans on as many instances, whose optimum is 100."""
    return table_of(*((f"i{n}", name, end) for name, ends in makespans.items() for n, end in enumerate(ends)))


def test_the_test_is_scipys_and_the_median_ignores_an_outlier():
    first, second = [101, 102, 103, 104, 105, 106, 107, 108, 109, 110, 1600], [130] * 11
    table = table_for(x=first, y=second)
    pair, differences = paired(table).iloc[0], (np.array(first) - second) / 100
    assert pair.p == pair.p_holm == pytest.approx(wilcoxon(differences).pvalue)
    assert pair.difference > 1 and pair["median"] == pytest.approx(-0.24)
    assert gap_summary(table).median_gap_min[0] == pytest.approx(0.06)


def test_the_interval_of_one_pair_is_the_textbooks():
    """Of the 55 Walsh averages of ten differences, the 95% interval runs from the 9th to the 9th last."""
    differences = [-13, -2, 5, 11, 19, 30, 47, 58, 84, 131]
    averages = sorted((a + b) / 200 for n, a in enumerate(differences) for b in differences[n:])
    pair = paired(table_for(x=[120 + each for each in differences], y=[120] * 10)).iloc[0]
    assert (pair.low, pair.typical, pair.high) == pytest.approx((averages[8], averages[27], averages[-9]))
    assert (pair.wins, pair.ties, pair.losses, pair.confidence) == (2, 0, 8, 0.95)


def test_an_interval_never_contradicts_its_verdict():
    rng = np.random.default_rng(0)
    verdicts, spared_by_the_correction = set(), 0
    for spread in (4, 40, 400) * 4:  # a small spread makes many ties
        ends = {name: 100 + rng.integers(0, spread * (3 + n), 24) for n, name in enumerate("wxyz")}
        for pair in paired(table_for(**{name: own.tolist() for name, own in ends.items()})).itertuples():
            if pair.verdict == pair.first:
                assert pair.low <= pair.typical <= pair.high <= 0 and pair.low < 0
            elif pair.verdict == pair.second:
                assert 0 <= pair.low <= pair.typical <= pair.high and pair.high > 0
            else:
                assert pair.low <= 0 <= pair.high
            verdicts.add(pair.verdict)
            spared_by_the_correction += pair.p < 0.05 <= pair.p_holm
    assert spared_by_the_correction and {"w", "no clear difference"} <= verdicts


@pytest.mark.parametrize(
    ("first", "second", "counts", "verdict"),
    [
        ([0] * 12, [0] * 6 + [5] * 6, (6, 6, 0), "x"),
        ([0] * 6 + [9] * 6, [0] * 6 + [5] * 6, (0, 6, 6), "y"),
        ([0] * 6 + [0, 5], [0] * 6 + [5, 0], (1, 6, 1), "too few instances"),
        ([5] * 6, [5] * 6, (0, 6, 0), "always equal"),
    ],
)
def test_methods_that_differ_where_the_optimum_is_0_are_told_apart(first, second, counts, verdict):
    optimum = Reference(0, "", 0, objective=FLOW)
    rows = [
        gap_row(f"i{number}", method, RunOutcome(status="feasible", seconds=1, value=value), optimum)
        for method, values in (("x", first), ("y", second))
        for number, value in enumerate(values)
    ]
    table = gap_table(rows, FLOW)
    (pair,) = paired(table).itertuples()
    assert ((pair.wins, pair.ties, pair.losses), pair.verdict) == (counts, verdict)
    assert list(pairs_table(table).cells["better"]) == [verdict]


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
