"""The integer tables against the checker's own reading of the rules."""

import pytest

from ddcopt.problem.infeasibility import unplaceable_jobs, why_unplaceable
from ddcopt.problem.placements import placements_of
from ddcopt.problem.tables import Problem, row_of
from ddcopt.problem.topology import UNLIMITED
from tests.support.brute_force import allowed_placements
from tests.support.random_instances import random_instance


def key(row, amounts):
    return row.end, row.remote_share, sorted(row.pools.items()), sorted(amounts)


@pytest.mark.parametrize("first_seed", range(0, 200, 50))
def test_both_readings_allow_the_same_placements(first_seed):
    for seed in range(first_seed, first_seed + 50):
        instance = random_instance(seed)
        problem = Problem(instance)
        placements, unplaceable = placements_of(problem), unplaceable_jobs(problem)
        for number, job in enumerate(instance.jobs):
            expected = sorted(key(row, loads.values()) for row, loads in allowed_placements(instance, job))
            found = sorted(
                key(
                    row_of(problem, number, problem.book(number, 0, footprint)),
                    (use for r, use in footprint.uses.items() if use and problem.capacity[r] < UNLIMITED),
                )
                for footprint in placements.every(problem.shape_of[number])
            )
            assert found == expected, seed
            assert (number in unplaceable) == bool(why_unplaceable(problem, job)) == (not expected), seed
            if expected:
                assert problem.duration(number, placements.fastest(number).pace) == expected[0][0], seed
