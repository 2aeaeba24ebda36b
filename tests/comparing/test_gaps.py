import math

import pytest

from ddcopt.comparing.gaps import Reference, gap_text
from ddcopt.errors import UnsoundResult


def test_a_gap_runs_from_the_best_schedule_to_the_best_bound():
    reference = Reference()
    reference.learn(150, None, "ff")
    reference.learn(125, 80, "search")
    reference.learn(130, 100, "cpsat")
    assert reference.gaps(150) == (0.2, 0.5)
    assert not reference.proven
    assert reference.describe() == (
        "the optimum is not proven: it lies from 100 to 125 (bound from cpsat, schedule from search)"
    )


def test_without_a_bound_a_gap_has_no_upper_end():
    reference = Reference()
    reference.learn(10, None, "ff")
    assert reference.gaps(10) == (0, math.inf)


def test_a_bound_above_another_methods_schedule_is_never_shown():
    reference = Reference()
    reference.learn(12, 12, "milp")
    with pytest.raises(UnsoundResult, match="12 from milp exceeds the schedule of 11 from ff"):
        reference.learn(11, None, "ff")


@pytest.mark.parametrize(
    ("low", "high", "text"),
    [
        (0, 0, "0.0%"),
        (0.0001, 0.0001, "<0.1%"),
        (0.125, 0.125, "12.5%"),
        (0, 0.00001, "0.0 to 0.1%"),
        (0.12341, 0.12342, "12.3 to 12.4%"),
        (0.1, math.inf, "at least 10.0%"),
        (math.nan, math.nan, "-"),
    ],
)
def test_an_open_gap_never_reads_as_a_proven_one(low, high, text):
    assert gap_text(low, high) == text
