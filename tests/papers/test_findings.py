from math import isnan, nan

import pandas as pd
import pytest
from scipy import stats

from ddcopt.papers.experiment import PERCENT, POSITIVE, Claim, Estimate, Experiment, Finding, pooled_share


def test_the_interval_is_students():
    values = pd.Series([3.0, 5, 4, 9, nan])
    low, high = stats.ttest_1samp(values.dropna(), 0).confidence_interval()
    assert Estimate.of(values) == pytest.approx((5.25, low, high))


@pytest.mark.parametrize(
    ("claim", "low", "high", "verdict"),
    [
        (Claim(2, 4), 2, 4, "reproduced"),
        (Claim(2, 4), 3, 5, "inconclusive"),
        (Claim(2, 4), 1, 5, "inconclusive"),
        (Claim(2, 4), 4.5, 5, "not reproduced"),
        (Claim(most=1), 0, 0.9, "reproduced"),
        (Claim(most=1), 1, 1, "not reproduced"),
        (POSITIVE, 0, 0, "not reproduced"),
        (POSITIVE, -1, 3, "inconclusive"),
        (Claim(0, 0), 0, 0, "reproduced"),
        (Claim(0, 0), 1e-4, 1e-4, "not reproduced"),
        (POSITIVE, nan, nan, "inconclusive"),
    ],
)
def test_a_verdict_needs_the_whole_interval(claim, low, high, verdict):
    assert claim.verdict(Estimate((low + high) / 2, low, high)) == verdict


def test_one_seed_left_of_several_gives_no_verdict():
    row = Finding("any", "more", POSITIVE, pd.Series([0.5, nan, nan])).row()
    assert (row["verdict"], row["runs"]) == ("inconclusive", 1)


def test_a_small_share_is_not_shown_as_none():
    assert [PERCENT.show(value) for value in (0, 1e-4, -2e-4, 0.123)] == ["0.0%", "0.01%", "-0.02%", "12.3%"]


def test_a_pooled_share_weighs_seeds_by_their_size():
    assert pooled_share(pd.Series([0, 0, 90]), pd.Series([0, 10, 90])).mean() == pytest.approx(0.9)
    assert pooled_share(pd.Series([1, 2, 9]), pd.Series([4, 8, 36])).tolist() == [0.25] * 3
    assert isnan(pooled_share(pd.Series([0, 0]), pd.Series([0, 0])).mean())


def test_runs_pair_up_by_seed_whatever_their_order():
    runs = pd.DataFrame({"seed": [0, 1, 1, 0], "policy": list("aabb"), "cost": [10, 50, 51, 11]})
    experiment = Experiment("x", "X", ("policy",), runs, ())
    assert Estimate.of(experiment.by_seed("cost", "b") - experiment.by_seed("cost", "a")) == (1, 1, 1)
    assert (experiment.worst("cost")[0], experiment.worst("cost", highest=True)[0]) == ("a", "b")
