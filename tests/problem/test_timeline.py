from decimal import Decimal
from random import Random

import pytest

from ddcopt.problem.timeline import Timeline


@pytest.mark.parametrize("dtype", [object, float])
@pytest.mark.parametrize("seed", range(20))
def test_the_load_is_the_sum_tick_by_tick(seed, dtype):
    rng = Random(seed)
    starts = [rng.randrange(8) for _ in range(seed % 7)]
    spans = [(start, start + rng.randrange(4), rng.randrange(9)) for start in starts]
    loads = [sum(amount for start, end, amount in spans if start <= tick < end) for tick in range(12)]
    timeline = Timeline(spans, dtype)
    assert timeline.at(range(12)).tolist() == loads
    assert timeline.peak == max(loads)
    assert timeline.mean(2, 7) == sum(loads[2:7]) / 5
    assert timeline.mean(3, 3) == loads[3]


def test_large_integers_and_decimals_stay_exact():
    late = 2**70
    assert Timeline([(late, late + 2, late), (late + 1, late + 3, 1)]).at(late + 1) == late + 1
    tenth = Decimal("0.1")
    assert Timeline([(0, 3 * tenth, tenth), (tenth, 1, 2 * tenth), (3 * tenth, 1, tenth)]).peak == 3 * tenth


def test_each_column_is_summed_alone():
    assert Timeline([(0, 2, [1, 5]), (1, 3, [2, 0])], float).peak.tolist() == [3, 5]
